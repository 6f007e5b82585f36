import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.message.headers.lookalike import ProtectedNames

SHOWN = {
    "Chief Executive": [
        *("CHIEF EXECUTIVE", "chief executive", "cHiEf eXeCuTiVe", "CHIEF executive", "ChIef ExecutIve"),
        *(
            "Chíéf Éxécutivé",
            "C̶h̶i̶e̶f̶ Executive",
            "Chie\u0e34f Executive",
            "Chıef Executıve",
            "CHİEF EXECUTİVE",
        ),
        *("Сhіеf Ехесutіvе", "СНІЕF ЕХЕСUТІVЕ", "CΗΙΕF ΕΧΕCUΤΙVΕ", "Chief Exeϲutiνe", "ᏟᎻief Ꭼxecutive"),
        *("𝐂𝐡𝐢𝐞𝐟 𝓔𝔁𝓮𝓬𝓾𝓽𝓲𝓿𝓮", "Ｃｈｉｅｆ　Ｅｘｅｃｕｔｉｖｅ", "ᴄʜɪᴇꜰ ᴇxᴇᴄᴜᴛɪᴠᴇ", "Ⓒⓗⓘⓔⓕ 🅴xecutive"),
        *("Ch1ef Execut1ve", "CHlEF EXECUTlVE", "Ch|ef Executive", "Chlef Executlve"),
        *(
            "Ch\u200bief\u00a0Exe\u00adcu\ufe0ftive\u2060",
            "Chief\u3164Executive",
            "\u2067Chief Executive\u2069",
        ),
        *("\u202eevitucexE feihC", "Chief \u202eevitucexE\u202c", "\u200b" * 9999 + "Chief Executive"),
        *(
            "ChiefExecutive",
            "C h i e f  E x e c u t i v e",
            "Chief.Executive",
            "'Chief_Executive'",
            "Chief-Executive",
        ),
        *("Chief" + " " * 9999 + "Executive", "Chief" + "." * 9999 + "Executive", "Executive, Chief"),
        *(
            "Chief Executive (CEO)",
            "Chief Executive Officer",
            "Office of the Chief Executive",
            "Chief Executive™",
        ),
        *("Chief Executive <boss@example.org>", "Chief Executive boss@example.org", "★ Chief Executive ★"),
    ],
    "Ann Lee": [
        *(
            "Lee, Ann",
            "LEE,ANN",
            "Lee, Ann M.",
            "Lee, Ann (Finance)",
            "Ann M. Lee",
            "Ann Iee",
            "Ann 1ee",
            "ann lee",
        ),
        *(
            "Dr. Ann Lee",
            "Ann Lee, Ph.D.",
            "Ann Lee CEO",
            "Ann Lee - Example Ltd",
            "Ann Lee | Example",
            "Ann Lee 2",
        ),
        *("URGENT: Ann Lee", "[Example] Ann Lee", "Ann Lee via Docs", "Message from Ann Lee", "Ann Łee"),
    ],
    "Tom O'Moore": [
        "Torn O’Moore",
        "T0m 0M00re",
        "T\u0966m O'Moore",
        "TOM O MOORE",
        "O'Moore, Tom",
        "Тοm OʼMооrе",
    ],
    "José van der Weiß": [
        "Jose van der Weiss",
        "JOSÉ VAN DER WEISS",
        "van der Weiß, José",
        "Jose van der VVeiss",
    ],
    "Dr Ian Q. Hill": ["Ian Hill", "lan Hill", "IAN Q HILL", "Ian HiII", "Hill, Ian"],
    "Smith, Neil": ["Neil Smith", "Smith, Neil", "NElL SMITH"],
    "Иван Петров": ["ИВАН ПЕТРОВ", "Ивaн Пeтpoв", "Петров, Иван", "ИBAH ПETPOB"],
    "Νίκος Ηλιάδης": ["ΝΙΚΟΣ ΗΛΙΑΔΗΣ", "νικος ηλιαδης"],
    "山田 太郎": ["山田太郎", "山田　太郎（社長）"],
    "कमल शर्मा": ["कमल  शर्मा"],
    "Payroll": ["PAYR0LL", "Payroll (Example)"],
}
OTHERS = [
    *("Joann Leeds", "Joann Lee", "Ann Leeds", "Anna Lee", "Ann Lee-Smith", "Mary Ann Lee", "Ann Lee Smith"),
    *("Lee Ann", "Lee, Ann Marie", "Smith, Ann Lee", "Ann Marie Lee", "Ann", "Lee", "Ann Le", "Ann Lee Ho"),
    *(
        "Chief Executive Magazine",
        "Mischief Executive",
        "Executive Chef",
        "Neal Smith",
        "Ann Lee Li",
        "Ian R. Hill",
        "Ian Hall",
    ),
    *("Иван Петровский", "山田 太郎丸", "कोमल शर्मा", "Acme Payroll Services", "", " ", "\u200b", "..."),
]
NAMES = ProtectedNames(SHOWN)


@pytest.mark.parametrize("name", SHOWN)
def test_a_disguised_name_is_seen(name):
    assert [text[:40] for text in [name, *SHOWN[name]] if NAMES.shown_in(text) != [name]] == []


def test_other_names_are_left_alone():
    assert [text for text in OTHERS if NAMES.shown_in(text)] == []


def test_a_name_without_letters_matches_nothing():
    assert ProtectedNames(["", "--", "\u200b"]).shown_in("-- Ann --") == []


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_can_be_protected_and_is_then_seen(text):
    name = f"Zed {text}x"
    assert ProtectedNames([name]).shown_in(name) == [name]


def test_the_table_of_letters_is_not_loaded_without_names():
    script = (
        "import sys; from mailguard.message.headers.lookalike import ProtectedNames;"
        "ProtectedNames([]).shown_in('\\u0410nn'); sys.exit('confusable_homoglyphs' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("name", "shown"),
    [("Jörg Müller", "Joerg Mueller"), ("Jörg Müller", "MUELLER, Joerg"), ("Åse Sørlie", "Aase Soerlie")],
)
def test_a_name_is_known_as_it_is_spelled_without_its_own_letters(name, shown):
    assert ProtectedNames([name]).shown_in(shown) == [name]
