"""Reading log lines: which template a line is an instance of, and whether it reports an error."""

from __future__ import annotations

from worker.domain import polars as pl
from worker.domain.masking import MASK, masked_start

HEAD_CHARS = 300  # of a line's text; what follows is payload
JSON_CHARS = 4000  # of a JSON line, whose message may be its last field
TEMPLATE_WORDS = 10
TEMPLATE_CHARS = 120

CODE_PLACE = r"(?-u)\w+#\d+|\w+\.(?:go|py|js|ts|java|kt|cs|rb|rs|php|c|cc|cpp|h):\d+"
VARIABLE = r"(?-u)[\w.-]*\d[\w.-]*"  # ASCII only: CJK text has no spaces to end a word at
WORD = r"[\p{L}_.]{2,}"
# A row of its own that continues a stack trace of Java, .NET, JavaScript, Python or Go.
STACK_FRAME = r'^(?:\s+at \S|\s+\.\.\. \d+ |Caused by: |\s+File "|\t|    )'
JSON_MESSAGE = r'"(?i:msg|message|body|event|log|@m|@mt)"\s*:\s*"((?:[^"\\]|\\.)*)'
LEVELS = {
    "error": "error err erro eror e fatal fata ftl f severe critical crit crt c panic pani pnc dpanic emerg emergency"
    " alert fail 错误 錯誤 严重 エラー 오류",
    "warning": "warning warn wrn w 警告",
    "other": "info inf information informational i notice note log debug debu dbug dbg d trace trac trce trc"
    " verbose vrb v fine finer finest success 信息",
}
# Numbers: of syslog (0 to 7), OpenTelemetry (to 24), pino and Bunyan (to 60), and Monolog.
SEVERITY = {word: level for level, words in LEVELS.items() for word in words.split()} | {
    str(number): level
    for level, numbers in {
        "error": (1, 2, 3, *range(17, 20), *range(21, 25), 50, 60, 400, 500, 550, 600),
        "warning": (4, *range(13, 17), 40, 300),
        "other": (*range(5, 13), 20, 30, 100, 200, 250),
    }.items()
    for number in numbers
}
WORDS = "|".join(word for word in SEVERITY if len(word) > 1 and word.isalpha() and word != "log")
CAPITALS = "|".join(word for word in WORDS.upper().split("|") if word not in ("FAIL", "NOTE", "ALERT"))
USUAL = "trace|debug|info|notice|warn|warning|error|fatal|critical"
LEVEL_WORD = rf"(?-u:\b)(?:{CAPITALS})(?-u:\b)"
LEVEL_NAME = r"(?:log[._]?)?level(?:_?name)?|lvl|severity(?:_?text)?|@l"
# In JSON a word beats a number, as loggers that write both do not agree on the numbers.
JSON_LEVELS = (
    rf'(?i)"@?(?:{LEVEL_NAME}|l|s)\\?"\s*:\s*(?:\{{[^{{}}]*"name":\s*)?\\?"({WORDS}|[diwef])\d?\\?"',
    r'"level"\s*:\s*(\d{2,3})[,}\s]',
    r'"(?:(?i:severity_?number|severity)|PRIORITY|short_message".*"level)"\s*:\s*"?(\d{1,3})[",}\s]',
)
# The first of these in a line counts: what follows it is the message.
TEXT_LEVEL = "|".join(
    (
        LEVEL_WORD,
        rf"""(?-u:\b)(?i:(?:{LEVEL_NAME}|at)["']?\s?[=:]\s?["']?(?:{WORDS}))(?-u:\b)""",  # logfmt
        rf"[\[<|]\s*(?:[a-z_]*:)?(?i:{WORDS})\s*[\]>|]",  # nginx, Apache, Envoy, MySQL, ClickHouse, structlog
        rf"(?:^|\t)(?:{WORDS})\t|^(?:{USUAL}|dbug|trce|fail|crit):|\sLOG:  ",  # zap, winston, .NET, PostgreSQL
        rf"^[\d\[][\d\s:.,/TZ+\]|-]{{7,}}\s(?i:{USUAL}|fail|crit)[\s:]",  # after the time
        rf"^npm (?:{USUAL}) |\]:? (?i:{USUAL})(?::| -)",  # after the program's name
        r"(?:^|\s)[IWEF](?:\d{4} \d\d:|\d{8} \d\d:|, \[\d|! |/[\w.]{3,}\s*\()",  # glog, Ruby, Android
        r"(?:^|[\d\]]\s?)\[[DIWEFC](?:\]| \d)|\d [IWEC] \| ",  # Tornado, etcd 3.3
        r"^[\d\s:.,TZ+-]{18,}\s[DIWEF] +[A-Z]",  # MongoDB before 4.4, logcat
        rf"\s(?:daemon|user|kern|auth|local\d)\.(?:{WORDS})\s",  # syslog
    )
)
LEVEL_IN_MATCH = r"(\pL+)(?:\PL*|/.*| +[A-Z])$"
# For lines that state no level.
ERROR_TEXT = (
    r"(?-u:\b[Pp]anic\b|Exception\b|[a-z]Error\b|^Traceback |[<\[]error\b|(?:^| )[Ee]rror:)"
    r'|(?-u:(?:^|\t)(?:[Ee]rror|fail|crit)\b|HTTP/[\d.]+" 5\d\d )'
    r"|错误|錯誤|异常|異常|失败|失敗|エラー|例外|오류|실패"
)


def read_lines(logs: pl.DataFrame) -> pl.DataFrame:
    """Add `template` and `error`. A template is the line's place in the code, or else its first constant words."""
    message, text = pl.col("message"), pl.col("text")
    whole = pl.when(message.str.starts_with("{")).then(message.str.slice(0, JSON_CHARS))
    first_line = text.str.splitn("\n", 2).struct.field("field_0")
    unplaced = pl.when(pl.col("place").is_null()).then(first_line)
    words = unplaced.str.replace_all(VARIABLE, " ").str.extract_all(WORD).list.head(TEMPLATE_WORDS).list.join(" ")
    return (
        logs.filter(~message.str.contains(STACK_FRAME) | message.str.slice(0, HEAD_CHARS).str.contains(LEVEL_WORD))
        .with_columns(json=whole)
        .with_columns(text=pl.coalesce(pl.col("json").str.extract(JSON_MESSAGE), message).str.slice(0, HEAD_CHARS))
        .with_columns(place=first_line.str.extract(CODE_PLACE, 0), level=_level())
        .with_columns(
            template=pl.coalesce("place", words.str.slice(0, TEMPLATE_CHARS)),
            error=pl.coalesce(pl.col("level") == "error", text.str.contains(ERROR_TEXT))
            | text.str.contains(r"(?-u)Exception\b"),
            warning=(pl.col("level") == "warning").fill_null(False),
        )
        .drop("json", "text", "place", "level")
    )


def _level() -> pl.Expr:
    """A key of `LEVELS`, from the first place that states one, or null."""
    text = pl.col("text")
    stated = [
        pl.col("level").str.strip_chars().str.replace(r"^(\pL+)\d$", "$1"),  # OpenTelemetry's ERROR2
        *(pl.col("json").str.extract(pattern) for pattern in JSON_LEVELS),
        (text.str.extract(r"^<(\d{1,3})>").cast(pl.Int32) % 8).clip(1).cast(pl.String),  # syslog's priority
        text.str.extract(TEXT_LEVEL, 0).str.extract(LEVEL_IN_MATCH),
    ]
    return pl.coalesce(level.str.to_lowercase().replace_strict(SEVERITY, default=None) for level in stated)


class Templates:
    """The service and the name that each number in the column `line` stands for."""

    def __init__(self, lines: pl.DataFrame, keys: list[tuple[str, ...]]) -> None:
        self._keys = keys
        self._instances = lines.group_by("line").agg(pl.col("message").min()).sort("line")["message"]
        self._names: dict[int, str] = {}

    def service(self, line: int) -> str:
        return self._keys[line][0]

    def name(self, line: int) -> str:
        """A template has lost the punctuation that gives a secret away, so a whole line says which words to mask."""
        if line not in self._names:
            masked = masked_start(self._instances[line], JSON_CHARS + HEAD_CHARS)
            self._names[line] = " ".join(word if word in masked else MASK for word in self._keys[line][1].split())
        return self._names[line]
