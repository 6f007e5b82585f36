// The npm package oidc-provider on loopback, with a sign-in page that takes no password.
// Its one argument is the JSON that tests/support/oidc.py gives.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const { installed, port, pem, client, users } = JSON.parse(process.argv[2]);
const { default: Provider } = await import(`${installed}/lib/index.js`);

const provider = new Provider(`https://127.0.0.1:${port}`, {
  clients: [client],
  claims: { email: ["email", "email_verified"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: (use) => (use === "id_token" && sub === "only-in-userinfo" ? { sub } : { sub, ...users[sub] }),
  }),
});

// The user's name says how the answer that has their tokens is spoilt.
const spoilers = {
  "bad-signature": (body) => ({ ...body, id_token: body.id_token.slice(0, -12) + "A".repeat(12) }),
  "not-a-token": (body) => ({ ...body, id_token: "nonsense" }),
  unsigned: (body) => ({ access_token: body.access_token, userinfo: { sub: "ann", ...users.ann } }),
};

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) {
    await next();
    const spoil = context.path === "/token" && spoilers[context.oidc.account?.accountId];
    if (spoil) context.body = spoil(context.body);
  } else if (context.query.user) {
    const grant = new provider.Grant({ accountId: context.query.user, clientId: client.client_id });
    grant.addOIDCScope("openid email");
    const result = { login: { accountId: context.query.user }, consent: { grantId: await grant.save() } };
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  } else {
    context.body = '<a id="ann" href="?user=ann">ann</a>';
  }
});

createServer({ key: readFileSync(pem), cert: readFileSync(pem) }, provider.callback()).listen(port, "127.0.0.1");
