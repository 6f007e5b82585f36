# mailguard's settings. Every key is optional; take the # off a line to use it.
# `mailguard config check` tests this file, and `mailguard config reference` lists every key.

# Where everything learned is kept.
#state_dir: /var/lib/mailguard

server:
  # Where mail comes in: host:port, "[v6]:port" or unix:PATH.
  #listen: 127.0.0.1:10025

  # Or have the mail server ask about each message. `mailguard setup` prints its side.
  #milter: 127.0.0.1:10027

  # Where mail goes next, released mail too. Put lmtp: in front for LMTP, or set
  # maildir: DIR instead.
  #relay: 127.0.0.1:10026

  # The web console, the API, health and metrics. Only listeners that are
  # named are opened, so set listen too.
  #http: 127.0.0.1:10080

  # Clients that may send to anyone. Name any gateway in front of you too, or
  # SPF takes it for the sender.
  #trusted_networks: [127.0.0.0/8, "::1"]

  # Your own domains. Any SMTP client may send to them, and their users get a
  # digest of their held mail.
  #local_domains: [example.org]

  # Who gets the weekly report, and is told of a suspended login.
  #postmaster: help@example.org

filter:
  # To run beside another filter, and act on nothing.
  #mode: observe

  # The starter is built-in knowledge of mail. It marks plain spam from the first
  # day, and spares everyday notices. Without it, only your lessons count.
  #starter: false

  # Scores run from 0 to 1. Mail that scores this or more is tagged as spam.
  # Each of these three cutoffs must be at least the one before it.
  #spam_above: 0.9

  # Hold surer spam back, until it is released or expires.
  #quarantine_above: 0.99

  # Refuse the surest spam with 550. Only before the queue: behind it, a refusal
  # makes your server send a bounce to a forged sender.
  #reject_above: 0.9999

  # Mark the subject of spam too. This breaks DKIM signatures.
  #subject_tag: "[SPAM]"

# SPF, DKIM, DMARC and ARC are checked by default, through the system's resolver.
#dns:
#  servers: [127.0.0.1]

#checks:
#  # Mailing lists and forwarders whose ARC seal excuses a DMARC failure.
#  arc_sealers: [lists.example.net]
#  # No DNS list is on by default. `mailguard setup lists` shows how to choose.
#  client_lists: [bl.example]
#  domain_lists: [dbl.example]
#  # Scan for viruses. Mail waits while clamd is down.
#  clamav: unix:/run/clamav/clamd.ctl

# Outside mail that poses as your domains or your people is spam.
#protect:
#  domains: [example.org]
#  names:
#    Chief Executive: boss@example.org

#people:
#  allow: [billing@example.com]
#  deny: [offers.example.com]

# Your own rules. `mailguard rules test` tries them first.
#rules:
#  - {name: programs, attachment: ["*.exe", "*.iso"], action: reject}
#  - {name: coins, subject: "(?i)bitcoin", action: spam}

# Have strangers whose mail is doubtful try again.
#greylist:
#  enabled: true

# Stop a stolen account.
#outbound:
#  recipients_per_hour: 200
#  suspend_after_spam: 5

# Move delivered spam to Junk. `mailguard setup dovecot --mode recall` prints Dovecot's side.
#recall:
#  doveadm: 127.0.0.77:10028
#  password_file: /etc/mailguard/recall.password

# Where users reach their own pages, through a TLS proxy to server.http.
#self_service:
#  url: https://spam.example.org

# A second opinion by meaning. `mailguard semantic fetch` makes the folder.
#semantic:
#  model: /var/lib/mailguard-model

# Each verdict is kept with the text that was scored.
#history:
#  days: 14

# Addresses to which users forward mistakes, and ones that only spam goes to.
#learning:
#  report_spam: spam@example.org
#  report_ham: not-spam@example.org
#  traps: [hidden@example.org]

# The mail that `mailguard retrain` learns from.
#sources:
#  - path: /var/mail/training/ham
#    label: ham
#  - path: /var/mail/training/spam
#    label: spam
#  # Each user's moves into and out of Junk teach their own filter.
#  - maildir: /var/vmail/{domain}/{user}/Maildir
#  - imap: imap.example.org:993
#    login: postmaster@example.org
#    password_file: /etc/mailguard/imap-password
#    teaches: site

# Have the daemon follow the sources too, once a minute.
#following:
#  daemon: true
