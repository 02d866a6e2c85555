"""What dictation knows of each language."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from whisper_ane.text.words import spelling


def _set(words: str = "") -> frozenset[str]:
    return frozenset(words.split())


def command_key(phrase: str) -> str:
    """The same for "New line", "new-line" and "newline". Accents count: "ähm" is not "ahm"."""
    return "".join(filter(str.isalnum, phrase.casefold()))


@dataclass(frozen=True)
class Table:
    """Its words are in lower case. An empty one leaves text as it is."""

    language: str | None = None  # for text2num
    commands: Mapping[str, str] = field(default_factory=dict)  # a filler types nothing
    articles: frozenset[str] = _set()  # after one, a command is a noun: "a new line"
    of: frozenset[str] = _set()  # and before one: "new line of work"
    nouns: frozenset[str] = _set()  # commands that are everyday words too
    modifiers: frozenset[str] = _set()  # after one, those are words: "trial period"
    openers: frozenset[str] = _set()  # before one they are commands, as a sentence begins there
    code_words: frozenset[str] = _set()  # digits after one are a single number
    units: frozenset[str] = _set()  # before one, even a small number is in digits
    scales: frozenset[str] = _set()  # without a count, these stay words: "a thousand thanks"
    large_scales: frozenset[str] = _set()  # and these always do: "2 million"
    links: frozenset[str] = _set()  # may be part of a number
    decimal: tuple[str, str] = ("", "")  # the word, and its mark

    @cached_property
    def typed(self) -> dict[str, str]:
        """`commands` by their keys."""
        return {command_key(said): typed for said, typed in self.commands.items()}

    @cached_property
    def beginnings(self) -> set[str]:
        """The keys of the commands' first words, which more words may complete."""
        phrases = [said.replace("-", " ").split() for said in self.commands]
        return {
            command_key("".join(words[:at])) for words in phrases for at in range(1, len(words))
        }

    def extended(self, commands: Mapping[str, str]) -> "Table":
        """A phrase that types itself is no command any more."""
        own = {said: typed.replace("\\n", "\n") for said, typed in commands.items()}
        keys = set(map(command_key, own))
        kept = {
            said: typed for said, typed in self.commands.items() if command_key(said) not in keys
        }
        own = {said: typed for said, typed in own.items() if said != typed and spelling(said)}
        return replace(self, commands=kept | own, nouns=self.nouns - keys)


def _commands(fillers: str, marks: Mapping[str, str]) -> dict[str, str]:
    said = {phrase: mark for mark, phrases in marks.items() for phrase in phrases.split(", ")}
    return dict.fromkeys(fillers.split(), "") | said


_ENGLISH = Table(
    "en",
    _commands(
        "um umm ummm uh uhh uhhh uhm erm",
        {
            ".": "period, full stop",
            ",": "comma",
            "?": "question mark",
            "!": "exclamation mark, exclamation point",
            ":": "colon",
            ";": "semi colon",
            "…": "ellipsis, dot dot dot",
            "-": "hyphen",
            "(": "open parenthesis, open parentheses, open paren, open bracket",
            ")": "close parenthesis, close parentheses, close paren, close bracket, "
            "closed parenthesis, closed parentheses, closed bracket",
            "“": "open quote, begin quote",
            "”": "close quote, closed quote, end quote",
            "\n": "new line",
            "\n\n": "new paragraph",
            "uh-huh": "uh huh",
            "uh-oh": "uh oh",
            "uh-uh": "uh-uh",
        },
    ),
    articles=_set(
        "a an the my your our their its another each every any whose big extra missing oxford word"
    ),
    of=_set("of"),
    nouns=_set("period colon"),
    modifiers=_set(
        "this that his her which what one no same whole entire first second third last next final "
        "long longer short shorter brief extended certain given early late later recent current "
        "previous initial difficult busy quiet free heavy missed regular normal trial grace time "
        "waiting notice cooling-off billing reporting accounting probation probationary review "
        "transition recovery rest incubation menstrual retention warranty holiday peak test study "
        "hour day week month year war modern historical medieval colonial classical romantic "
        "victorian jurassic sigmoid ascending descending transverse with for in of and or"
    ),
    openers=_set(
        "i i'm i'll i've i'd we we're we'll you he she it it's they there the this that please "
        "thanks thank let let's can could do how what why when where but then also my our see"
    ),
    code_words=_set("zip zipcode code postcode number phone pin call extension fax mobile cell"),
    units=_set("percent dollar dollars cents euro euros degrees milligrams mg kg km am pm a.m p.m"),
    scales=_set("hundred thousand"),
    large_scales=_set("million billion trillion"),
    links=_set("a and or oh o double triple"),
    decimal=("point", "."),
)

_GERMAN = Table(
    "de",
    _commands(
        "äh ähh ähm ähmm öh öhm ehm",
        {
            ".": "punkt",
            ",": "komma",
            "?": "frage zeichen",
            "!": "ausrufe zeichen, ausrufungszeichen",
            ":": "doppel punkt",
            ";": "semikolon, strichpunkt",
            "-": "bindestrich",
            "(": "klammer auf",
            ")": "klammer zu",
            "„": "anführungszeichen unten, anführungszeichen auf",
            "“": "anführungszeichen oben, anführungszeichen zu",
            "\n": "neue zeile",
            "\n\n": "neuer absatz",
        },
    ),
    articles=_set(
        "der die das den dem des ein eine einen einem einer kein keine keinen mein dein jeder "
        "jede jeden jedem im am zum vom beim großes"
    ),
    nouns=_set("punkt"),
    modifiers=_set(
        "dieser diesen diesem welcher welchen welchem um für in zu unter guter guten wichtiger "
        "wichtige wichtigen wichtigste entscheidende erste erster ersten zweite zweiter zweiten "
        "letzte letzter letzten nächste nächster nächsten weiterer weiteren anderer anderen "
        "gewissen bestimmten springende wunder wunden"
    ),
    openers=_set("ich wir du er sie es das der die bitte danke dann aber wie was wann wo"),
    code_words=_set("postleitzahl plz nummer telefonnummer rufnummer telefon pin code durchwahl"),
    units=_set("prozent euro cent dollar franken grad uhr"),
    scales=_set("hundert tausend"),
    large_scales=_set("million millionen milliarde milliarden"),
    links=_set("und oder"),
    decimal=("komma", ","),
)

_FRENCH = Table(
    "fr",
    _commands(
        "euh euhh heu hum",
        {
            ".": "point, point final",
            ",": "virgule",
            " ?": "point d'interrogation, points d'interrogation",
            " !": "point d'exclamation, points d'exclamation",
            " :": "deux points, 2 points",
            " ;": "point virgule",
            "…": "points de suspension",
            "-": "trait d'union",
            "(": "ouvrez la parenthèse, ouvrir la parenthèse",
            ")": "fermez la parenthèse, fermer la parenthèse",
            "« ": "ouvrez les guillemets, ouvrir les guillemets",
            " »": "fermez les guillemets, fermer les guillemets",
            "\n": "à la ligne, nouvelle ligne",
            ".\n": "point à la ligne",
            "\n\n": "nouveau paragraphe",
        },
    ),
    articles=_set("le la les un une ce cette ces mon ma ton son sa notre votre leur du au chaque"),
    of=_set("de du des"),
    nouns=_set("point deuxpoints 2points àlaligne"),
    modifiers=_set(
        "à de quel tel tout bon même seul autre premier deuxième dernier certain petit rond "
        "haut marqué gagné perdu pêche"
    ),
    openers=_set("je j'ai nous vous tu il elle on ils c'est merci mais puis"),
    code_words=_set("postal code numéro téléphone"),
    units=_set("euros centimes dollars degrés"),
    scales=_set("cent mille"),
    large_scales=_set("million millions milliard milliards"),
    links=_set("et ou"),
    decimal=("virgule", ","),
)

_SPANISH = Table(
    "es",
    _commands(
        "eh ehh ehm em emm",
        {
            ".": "punto, punto final, punto y seguido, punto seguido",
            ",": "coma",
            "?": "signo de interrogación, cerrar interrogación",
            "¿": "abrir interrogación",
            "!": "signo de exclamación, cerrar exclamación",
            "¡": "abrir exclamación",
            ":": "dos puntos, 2 puntos",
            ";": "punto y coma",
            "…": "puntos suspensivos",
            "(": "abrir paréntesis",
            ")": "cerrar paréntesis",
            "“": "abrir comillas",
            "”": "cerrar comillas",
            "\n": "nueva línea",
            "\n\n": "nuevo párrafo",
            ".\n\n": "punto y aparte, punto aparte",
        },
    ),
    articles=_set("el la los las un una este esta ese esa estos esos mi tu su al del cada"),
    of=_set("de del"),
    nouns=_set("punto dospuntos 2puntos"),
    modifiers=_set(
        "a en de por que qué no se tal cierto buen mismo otro primer segundo último algún ningún "
        "ganó marcó perdió"
    ),
    openers=_set("yo nosotros él ella el la es gracias pero luego"),
    code_words=_set("postal código número teléfono"),
    units=_set("euros céntimos dólares pesos grados"),
    scales=_set("cien ciento mil"),
    large_scales=_set("millón millones"),
    links=_set("y o"),
    decimal=("coma", ","),
)

TABLES = {table.language: table for table in (_ENGLISH, _GERMAN, _FRENCH, _SPANISH)}
