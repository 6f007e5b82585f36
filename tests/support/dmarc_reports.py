"""Aggregate reports in the shapes that receivers send. All of them are model-written."""

import gzip
import io
import time
import zipfile
from email.message import EmailMessage
from email.policy import SMTP

ADDRESS = "dmarc@example.org"
DAY = 86400


def record(
    ip="192.0.2.1", count=10, dkim="pass", spf="pass", signer="example.org", sender="example.org", **more
):
    """`dkim` and `spf` are the aligned results. `signed` and `checked` are the plain ones, if they differ."""
    signature = (
        f"<dkim><domain>{signer}</domain><selector>{more.get('selector', 'one')}</selector>"
        f"<result>{more.get('signed', dkim)}</result></dkim>"
    )
    return (
        f"<record><row><source_ip>{ip}</source_ip><count>{count}</count><policy_evaluated>"
        f"<disposition>none</disposition><dkim>{dkim}</dkim><spf>{spf}</spf>{more.get('reason', '')}"
        "</policy_evaluated></row><identifiers><header_from>example.org</header_from></identifiers>"
        f"<auth_results>{signature if signer else ''}<spf><domain>{sender}</domain>"
        f"<result>{more.get('checked', spf)}</result></spf></auth_results></record>\n"
    )


def failing(ip, count=10, signer="", **more):
    return record(ip, count, "fail", "fail", signer, **more)


def report(*records, name="1", days_ago=1, domain="example.org", root="<feedback>", organization="Receiver"):
    begin = (int(time.time()) // DAY - days_ago) * DAY
    return (
        f'<?xml version="1.0" encoding="UTF-8" ?>\n{root}<report_metadata><org_name>{organization}</org_name>'
        f"<extra_contact_info>https://help.example/dmarc</extra_contact_info><report_id>{name}</report_id>"
        f"<date_range><begin>{begin}</begin><end>{begin + DAY - 1}</end></date_range></report_metadata>"
        f"<policy_published><domain>{domain}</domain><p>none</p><sp></sp></policy_published>\n"
        f"{''.join(records or [record()])}</feedback>\n"
    ).encode()


def zipped(*documents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for place, document in enumerate(documents):
            archive.writestr(f"report{place}.xml", document)
    return file.getvalue()


def mailed(content, media_type="application/gzip", name="report.xml.gz", note="", author="dmarc@big.example"):
    """Without a note, the file is the whole message, as Google sends it."""
    message = EmailMessage(SMTP)
    message["From"], message["To"] = author, ADDRESS
    message["Subject"] = "Report domain: example.org Submitter: big.example Report-ID: 1"
    if note:
        message.set_content(note, subtype="html" if note.startswith("<") else "plain")
    (message.add_attachment if note else message.set_content)(content, *media_type.split("/"), filename=name)
    return bytes(message)


def gzipped_mail(xml, **details):
    return mailed(gzip.compress(xml), **details)
