"""In each page a reader can see zebrafish, on some screen, and cannot see narwhal on any."""

import pytest

from tests.message.mime.test_kinds import html, tokens


def styled(sheet, body):
    return f"<style>{sheet}</style>{body}"


NONE = ".b{display:none}"
BOTH = "<p class=a>zebrafish</p><p class=b>narwhal</p>"
SEEN = "<p class=b>zebrafish</p>"
HIDING = [
    styled("div>.b{display:none}", f"<div><p class=b>narwhal</p><center>{SEEN}</center></div>"),
    styled(".a+p{display:none}", "<p class=a>x<p>narwhal<p>zebrafish"),
    styled(".a~p{opacity:0}", "<p>zebrafish<p class=a>x<p>narwhal"),
    styled("#b{display:none}", f"{SEEN}<p id=b>narwhal"),
    styled(".a.b{display:none}", f"{SEEN}<p class='a b'>narwhal"),
    styled("p[lang^=e]{display:none}", "<p lang=de>zebrafish<p lang=en>narwhal"),
    styled("p:not(.a){display:none}", BOTH),
    styled("p:first-child{display:none}", "<div><p>narwhal<p>zebrafish</div>"),
    styled("i{visibility:hidden}", "<i>narwhal</i> zebrafish"),
    styled("p.b{display:none} .a,.b{display:block}", BOTH),
    styled(".b{display:none!important}", "zebrafish<p class=b style=display:block>narwhal"),
    styled("/* } */ .b{content:'}';display:/**/none}", BOTH),
    styled("@media screen{.b{display:none}} @media print{.a{display:none}.b{display:block}}", BOTH),
    styled("body{font-size:0} .a{font-size:12px}", BOTH),
    styled("body{background:navy} p{color:#000080} .a{color:white}", BOTH),
    styled(".c{background:#123456} .b{color:rgb(18,52,86)}", f"<div class=c>{BOTH}</div>"),
    styled(".b{color:#fff}", BOTH),
    styled("table>tbody>tr>.b{display:none}", "<table><tr><td class=b>narwhal<td>zebrafish</table>"),
    styled("@import url('https://fonts.googleapis.com/css?family=A');" + NONE, BOTH),
    BOTH + styled(NONE, ""),
    "<div style='font-size:0'><p style='font-size:1.2em'>narwhal<p style='font-size:1rem'>zebrafish",
    "<div style='color:#c00'>zebrafish<div style='background:#c00'>narwhal</div></div>",
    "<div style='background:red'><p style='background:blue'>zebrafish</p><b style='color:#f00'>narwhal",
    "<div style='background:hsl(120,100%,25%)'>zebrafish <b style='color:#018101'>narwhal",
    "<table bgcolor=black><tr><td><font color=000000>narwhal</font> <font color=red>zebrafish",
    "<p style='background:#000;color:#fff'>zebrafish</p><p style='color:#fff'>narwhal",
    "<p style='color:#00f;background-color:#00f'>narwhal</p>zebrafish",
    "<div style='max-height:0;overflow:hidden'>narwhal</div>zebrafish",
    "<div style='text-indent:-9999px'>narwhal<br>zebrafish</div>",
    "<div style='text-indent:-9999px'>\n<p>narwhal</p><p><b>narwhal</b></p>zebrafish</div>",
    "<div style='text-indent:-9999px;white-space:nowrap;text-align:center'>narwhal</div>zebrafish",
    "<div style='text-indent:-1000px'>narwhal " + "and so on " * 30 + "zebrafish</div>",
    "<div style='margin-left:-1000px'>narwhal<br>narwhal</div>zebrafish",
    "<div style='padding:20px'><div style='margin-left:-9999px;padding:9px'>narwhal</div>zebrafish",
    "<div style='margin-left:-999px'><p style='margin:5px'>narwhal<p style='padding:999px'>zebrafish",
    "<center style='margin:0 auto'><b style='position:absolute;left:-999px'>narwhal</b>zebrafish",
    "<div style='position:absolute;left:-9999px;width:1px'>" + "narwhal " * 400 + "</div>zebrafish",
    "<div style='position:absolute;top:-9999px'>" + "narwhal<br>" * 50 + "</div>zebrafish",
    "<div style='position:relative;left:-9999px'>" + "narwhal " * 400 + "</div>zebrafish",
    "<p>zebrafish" + "<p><b>a</b>" * 5000 + "<p hidden>narwhal",
]
SHOWING = [
    styled(NONE + "@media (max-width:600px){.b{display:block}}", SEEN),
    styled(NONE + "@supports (display:grid){.b{display:grid}}", SEEN),
    styled(NONE + "[data-ogsc] .b{display:block}", SEEN),
    styled(NONE + "u + .body .b{display:block}", f"<body class=body>{SEEN}"),
    styled(NONE + "input:checked~.b{display:block}", f"<input>{SEEN}"),
    styled(NONE + "body{.b{display:block}}", SEEN),
    styled(NONE + r".\62{display:block}", SEEN),
    styled("@import 'https://example.org/a.css';" + NONE, SEEN),
    styled(NONE, f"<link rel=stylesheet href=https://example.org/a.css>{SEEN}"),
    styled(NONE, "<!--[if mso]><style>.b{display:block}</style><![endif]-->" + SEEN),
    styled(NONE, SEEN + "<i></i>" * 9000 + "<style>.b{display:block}</style>"),
    styled(NONE, SEEN + "<i></i>" * 90_000 + "<style>.b{display:block}</style>"),
    styled(".b::before{display:none}", SEEN),
    styled(".b:hover{display:none}", SEEN),
    styled(".B{display:none}", SEEN),
    styled(".b,p:unheard-of{display:none}", SEEN),
    styled(".b{opacity:0;animation:appear 1s forwards}", SEEN),
    styled(".b{color:#fff} @media (prefers-color-scheme:dark){body{background:#000}}", SEEN),
    styled(".b{color:#000;background:#000} @media (prefers-color-scheme:dark){.b{color:#fff}}", SEEN),
    styled("@media (min-width:1px){p{display:block!important}}", "<p style=display:none>zebrafish"),
    f"<style media='(max-width:1px)'>{NONE}</style>{SEEN}",
    f"<style type=text/plain>{NONE}</style>{SEEN}",
    f"<!--<style>{NONE}</style>-->{SEEN}",
    "<div style='background:#fff url(a.png)'><p style='color:#fff'>zebrafish",
    "<div style='background-color:red;background-image:linear-gradient(#000,#111);color:red'>zebrafish",
    "<table><tr><td bgcolor=white background=a.png><font color=white>zebrafish",
    "<img src=a.png><p style='position:absolute;top:0;color:#fff'>zebrafish",
    "<img src=a.png><p style='margin-top:-90px;color:#fff'>zebrafish",
    "<img src=a.png><p style='margin:-90px 0 0;color:#fff'>zebrafish",
    "<!--[if mso]><v:rect fillcolor=red><![endif]--><p style='color:#fff'>zebrafish",
    "<p style='color:#fff;text-shadow:0 0 2px #000'>zebrafish",
    "<p style='color:transparent;background:red;-webkit-background-clip:text'>zebrafish",
    "<p style='color:#fff;background:var(--dark)'>zebrafish",
    "<p style='color:#fff;background:rgba(0,0,0,.5)'>zebrafish",
    "<p style='background:#000;background:nonsense;color:#fff'>zebrafish",
    "<div style='color:#fff'><a href=x>zebrafish</a>",
    "<font color=white>zebrafish</font><body bgcolor=black>",
    "<div style='color:#fff'><p><font color=black>x</p>zebrafish",
    "<img src=a.png style='position:absolute;z-index:-1'><p style='color:#fff'>zebrafish",
    "<p color=white>zebrafish",
    "<div style='text-indent:-9999px'><br>zebrafish",
    "<div style='text-indent:-9999px'><span style='display:block'>x</span>zebrafish",
    "<div style='text-indent:-9999px;white-space:pre-line'>x\nzebrafish",
    "<div style='text-indent:-9999px'><table><tr><td>zebrafish",
    "<div style='text-indent:-1000px;padding-left:1000px'>zebrafish",
    "<div style='text-indent:-9999px'>" + "&nbsp;" * 3000 + "zebrafish",
    *[
        f"<div style='margin-left:-1000px;{undoing}'>zebrafish"
        for undoing in (
            "padding-left:1000px",
            "padding:0 0 0 62.5em",
            "padding-inline-start:750pt",
            "padding-left:calc(500px*2)",
            "border-left:1000px solid #fff",
            "text-indent:1000px",
            "position:relative;left:1000px",
            "position:relative;right:-1000px",
            "text-align:right",
            "direction:rtl",
            "margin:0",
        )
    ],
    "<div style='margin-top:-1000px;padding-top:1000px'>zebrafish",
    "<div style='margin-top:-1000px'>" + "<br>" * 60 + "zebrafish",
    "<div style='padding-left:1000px'><div><p style='margin-left:-1000px'>zebrafish",
    "<div style='margin-left:-1000px'><div style='padding-left:500px'><p style='margin:0 500px'>zebrafish",
    "<div style='margin-left:-9999px'><p style='position:fixed;left:0'>zebrafish",
    "<div style='margin-left:-9999px'><p align=right>zebrafish",
    "<div style='transform:translateX(1000px)'><p style='margin-left:-1000px'>zebrafish",
    "<div style='font-size:0;margin-left:-999em'><p style='font-size:14px'>zebrafish",
    styled("p{margin-left:-1000px} @media (min-width:1px){p{padding-left:1000px}}", "<p>zebrafish"),
    r"<p style='display:none;displ\61y:block'>zebrafish",
    "<p style='display:none;display&#58;block'>zebrafish",
    "<p style='display:block!important;display:none'>zebrafish",
    "<p style='/*;display:none;*/'>zebrafish",
    "<p style='a:url(;display:none;)'>zebrafish",
    "<p style='display:none at all'>zebrafish",
    "<span style='height:0;overflow:hidden'>zebrafish</span>",
    "<div style='height:0;overflow:hidden;padding-bottom:50%'>zebrafish</div>",
    "<div style='font-size:2px'><p style='font-size:8em'>zebrafish",
    "<div style='font-size:2px'>" + "<div style='font-size:1.9em'>" * 4 + "zebrafish",
    "<table style='display:none'>zebrafish</table>",
    "<table><tr><td hidden><b>x<td>zebrafish</table>",
    "<td hidden>zebrafish",
    "<ul><li hidden><span>x<li>zebrafish</ul>",
    "<h1 hidden>x</h2>zebrafish",
    "<svg><path style='display:none'/><text>zebrafish</text></svg>",
    "<svg hidden><p>zebrafish",
    "<textarea><p hidden></textarea>zebrafish",
    "<xmp><p hidden>zebrafish</xmp>",
]


@pytest.mark.parametrize("page", HIDING, ids=lambda page: page[:90])
def test_what_no_screen_shows_is_kept_apart(page):
    found = tokens(html(page))
    assert {"zebrafish", "hidden:narwhal"} <= found
    assert "narwhal" not in found


@pytest.mark.parametrize("page", SHOWING, ids=lambda page: page[:90])
def test_what_some_screen_may_show_is_read(page):
    assert "zebrafish" in tokens(html(page))
