"""The spam filter extracts the text that a mail client displays."""

import base64
import io
import time
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mail_reading import MAX_BYTES, parse_message
from scipy.special import expit
from spam_model import HAM_BIAS, SpamFilter


def parse_bytes(data):
    return parse_message(io.BytesIO(data))


def make_mail(text):
    message = EmailMessage()
    message["From"] = "pat@example.com"
    message.set_content(text)
    return message


def test_extracts_visible_text_from_mime():
    message = make_mail("Grüße")
    message["Subject"] = "무료 offer"
    html = '<style>p {}</style><a href="http://a.example">fr<!-- x -->ee</a>&amp; easy'
    message.add_alternative(html, subtype="html", cte="base64")
    message.add_attachment(b"binary", "application", "pdf")
    parsed = parse_bytes(bytes(message))
    assert parsed.text == "무료 offer Grüße free& easy"
    assert '<a href="http://a.example"> </a>' in parsed.tags
    assert "From: pat@example.com" in parsed.headers.splitlines()


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("koi8-r", "koi8-r", "привет"),
        ("us-ascii", "utf-8", "привет"),
        ("DEFAULT_CHARSET", "utf-8", "привет"),
        ("rot13", "utf-8", "café"),
        ("utf-8", "latin-1", "café"),
        ("utf-8", "cp1251", "привет, как дела"),
        ("iso-8859-1", "cp1252", "5 € “off”"),
        ("gb2312", "gb18030", "朱镕基 €"),
        ("iso-2022-jp", "iso2022_jp_ext", "日本ｱｲｳ"),
        ("us-ascii", "iso2022_jp", "日本語"),
        ("iso-8859-1", "utf-8-sig", "Grüße"),
        ("us-ascii", "cp1252", "Win £100 now"),
        ("us-ascii", "gbk", "科学技术部主办，中国电子学会承办，欢迎报名参加"),
        ("us-ascii", "shift_jis", "今すぐ無料で登録"),
    ],
)
def test_decodes_despite_wrong_declared_charset(declared, actual, text):
    body = text.encode(actual)
    subject = f"Subject: =?{declared}?b?{base64.b64encode(body).decode()}?="
    header = f"{subject}\nContent-Type: text/plain; charset={declared}\n\n"
    assert parse_bytes(header.encode() + body).text == f"{text} {text}"


def test_ignores_headers_that_leak_label():
    names = ["X-Spam-Flag", "X-Bogosity", "X-Gmail-Labels", "Status", "X-Keywords", "X-Rspamd-Id"]
    verdicts = "".join(f"{name}: spam\n" for name in names).encode()
    assert parse_bytes(verdicts + b"To: a\n\nhello") == parse_bytes(b"To: a\n\nhello")


HTML = b"Content-Type: text/html\n\n"
NESTED = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
PATHOLOGICAL_MAIL = {
    "huge": b"\n" + b"word " * 2_000_000,
    "nested parts": b"".join(NESTED % (depth, depth) for depth in range(5000)),
    "nested messages": b"Content-Type: message/rfc822\n\n" * 5000,
    "many parts": NESTED % (0, 0) + b"\nx\n--0\n" * 50_000,
    "many headers": b"To: a\n" * 50_000,
    "many headers in no charset": b"a:\xe9\n" * 50_000,
    "long header": b'Content-Type: text/plain; a="' + b";" * 200_000,
    "open tags": HTML + b"<a " * 100_000,
    "open comments": HTML + b"<!--" * 100_000,
    "long character reference": HTML + b"&#" + b"1" * 5000 + b";",
    "conflicting parameters": b"Content-Type: text/plain; charset*=a; charset*0=b\n\nhello",
    "bad base64": b"Subject: =?utf-8?b?a?=\nContent-Transfer-Encoding: base64\n\n=a=",
    "nested tags": HTML + b"<div>" * 100_000,
    "unmatched end tags": HTML + b"<b>" * 20_000 + b"</i>" * 20_000,
    "reopened tags": HTML + b"".join(b"<b a=%d>" % n for n in range(6000)) + b"<p>x" * 20_000,
    "many attributes": HTML + b"<a " + b" ".join(b"a%d" % n for n in range(30_000)),
    "many HTML parts": NESTED % (0, 0) + (HTML + b"x\n--0\n") * 10_000,
    "empty HTML": HTML,
    "punycode": b"Content-Type: text/plain; charset=punycode\n\n-" + b"9" * 200_000,
    "lone surrogate": b"Content-Type: text/html; charset=utf-7\n\n+2AA-",
    "empty": b"",
}


@pytest.mark.parametrize("name", PATHOLOGICAL_MAIL)
def test_scores_pathological_mail_in_bounded_time(name):
    file, start = io.BytesIO(PATHOLOGICAL_MAIL[name]), time.process_time()
    assert 0 < SpamFilter(4).score(parse_message(file)) < 1
    assert time.process_time() - start < 5
    assert file.tell() <= MAX_BYTES


FRAGMENTS = [
    *b"""Content-Type: Subject: Content-Transfer-Encoding: multipart/mixed; text/html; base64
    message/rfc822 message/delivery-status x-uuencode boundary=b boundary*= charset= charset*=
    charset*0*= utf-16 idna '' " --b --b-- =?utf-8?b? =?\xff?q? ?= %ff \xff \0 \\u <![""".split(),
    *[b"\n", b"\n", b"\n\n", b" "],
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=30))
def test_parses_arbitrary_bytes(fragments):
    assert SpamFilter(4).score(parse_bytes(b"".join(fragments))) == pytest.approx(expit(-HAM_BIAS))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("wat<span></span>ch<made-up>e</b>s", "watches"),
        ("<style>p {}</style >seen", "seen"),
        ("price < 5 buy, when > 9", "price < 5 buy, when > 9"),
        ('<a title="Next >">on</a>', "on"),
        ("a<br>b<p>c</p>d<table><tr><td>e<td>f</table>", "a b c d e f"),
        ('wat<div style="DISPLAY: none">x<b>y</b></div>ch<i hidden>z</i>es', "watches"),
        ("<title>unseen</title><body>a</body></html> b", "a b"),
        ("<div>" * 5000 + "deep", "deep"),
        ('<meta charset="koi8-r">é', "é"),
    ],
    ids=lambda text: text[:20],
)
def test_extracts_visible_text_from_html(html, text):
    assert parse_bytes(HTML + html.encode()).text == text


@pytest.mark.parametrize(
    ("charset", "body", "text"),
    [
        ("utf-8", "Grüße ".encode() + b"\xff" + " привет".encode(), "Grüße \ufffd привет"),
        ("utf-8", "café ".encode() + b"\xe9", "café \ufffd"),
        ("iso-2022-jp", b"\x1b$BF|-bK\\\x1b(B", "日\ufffd本"),
        ("windows-1251", "при".encode("cp1251") + b"\x98", "при\ufffd"),
    ],
)
def test_invalid_byte_replaces_one_character(charset, body, text):
    assert (
        parse_bytes(f"Content-Type: text/plain; charset={charset}\n\n".encode() + body).text == text
    )


@pytest.mark.parametrize("offset", range(5))
def test_decodes_base64_truncated_at_any_offset(offset):
    header = b"To: " + b"a" * offset + b"\nContent-Transfer-Encoding: base64\n\n"
    text = parse_bytes(header + base64.encodebytes("дёшево ".encode() * 20_000)).text
    assert set(text.split()[:-1]) == {"дёшево"}


@pytest.mark.parametrize("template", ["{} ", "\n {}", '"{}"', "{};", "{} (a comment)"])
@pytest.mark.parametrize(
    ("name", "body"), [("BASE64", "Y2Fmw6k"), ("quoted-printable", "caf=C3=A9")]
)
def test_accepts_malformed_transfer_encoding_name(template, name, body):
    data = f"Content-Transfer-Encoding: {template.format(name)}\n\n{body}"
    assert parse_bytes(data.encode()).text == "café"


@pytest.mark.parametrize("charset", ["utf-8", "utf-16-le", "utf-16-be"])
def test_strips_byte_order_mark(charset):
    text = "Subject: hi\nTo: a\n\nGrüße"
    assert parse_bytes(f"\ufeff{text}".encode(charset)) == ("hi Grüße", "Subject: hi\nTo: a", "")


def test_accepts_space_before_header_colon():
    assert parse_bytes(b"To : a\nSubject: hi\n\nb : c") == ("hi b : c", "To: a\nSubject: hi", "")
