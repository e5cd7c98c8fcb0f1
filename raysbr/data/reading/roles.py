"""Which column of a log means what."""

import re
from collections.abc import Sequence

from raysbr.data.options import DataOptions
from raysbr.data.reading.columns import Sample
from raysbr.errors import InputError

# In order of preference, spelled as `plain` leaves them.
USUAL_NAMES = {
    "session": "sessionid session sessid sid sessionkey usersession visitid visit invoiceno "
    "invoice invoiceid basketid gasessionid",
    "user": "userid user uid visitorid visitor customerid customer reviewerid clientid "
    "userpseudoid memberid fullvisitorid anonymousid distinctid",
    "item": "itemid item productid product sku asin aid movieid iid articleid trackid songid "
    "bookid videoid contentid stockcode productcode itemcode skuid productsku parentasin isbn "
    "newsid nextitem nextitemid targetitem targetitemid",
    "prefix": "itemidlist previtems prefix itemlist itemids itemseq itemsequence items productids",
    "time": "timestamp ts eventtimestamp eventtime datetime unixreviewtime unixtime time "
    "timestampms clicktime createdat eventdate date timems tsms eventts clicktimestamp "
    "invoicedate tdat timestamps tslist timestamplist timelist",
    "order": "sequence seq seqno sequencenumber clickorder eventorder eventindex hitnumber step "
    "position pos order",
    "domain": "domain",
    "event": "eventtype event eventname actiontype action behaviortype behavior type",
    "rating": "rating overall stars score",
    "clicked": "isclick isclicked clicked click label",
}
NO_ID = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-1", "anonymous", "guest")
SPARE, MOST_SPARES = "spare", 4  # unused columns that may order events with equal times
PARAMETER = "parameter"  # the names in a list of named values, one of which is the session id
SESSION_PARAMETER = "ga_session_id"
TIME_WORD = re.compile(r"timestamp|datetime|^(time|date)|(date|_at|_ts)$", re.I)
OFFSET_WORD = re.compile(r"timeframe|offset|elapsed|since|into|in_?session", re.I)
_TIME_VALUE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|1\d{9}(\d{3})?([.,]\d+)?$")
_OF_ANOTHER_ROW = re.compile(r"prev|last|next|first|parent|refer|source|orig|related|seller", re.I)
_OF_A_WHOLE_SESSION = re.compile(r"session|visit|start|begin|first|sign|regist|birth|join", re.I)
_HINTS = {
    "item": r"item|prod|^art|sku|code|goods|page|url",
    "session": r"sess|visit|basket|cart|order|trans|user|cust|client|account|cookie",
}


def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)([_ ]seq)?$|[\W_]", "", name.strip().lower())


def by_plain_name(header: Sequence[str]) -> dict[str, int]:
    """A nested column, such as `context.user.id`, also goes by the end of its name."""
    found: dict[str, int] = {}
    for parts in (1, 2):
        endings = [plain("".join(name.split(".")[-parts:])) for name in header]
        found |= {ending: i for i, ending in enumerate(endings) if endings.count(ending) == 1}
    return found | {plain(name): index for index, name in enumerate(header)}


def recognise(header: Sequence[str], options: DataOptions) -> dict[str, int]:
    """Each role's position in `header`, for the roles that it has. Flags come first."""
    exact, loose = {name: index for index, name in enumerate(header)}, by_plain_name(header)
    found: dict[str, int] = {}
    for role, name in chosen_columns(options).items():
        if (index := exact.get(name, loose.get(plain(name)))) is not None:
            found[role] = index
    for role, usual in USUAL_NAMES.items():
        names = usual.split()
        if (
            role == "prefix"
            and "item" in found
            and plain(header[found["item"]])[:4] not in ("next", "targ")
        ):
            names = names[:3]  # Beside each event's item, a list may be anything, such as a cart.
        free = [loose[n] for n in names if n in loose and loose[n] not in found.values()]
        if free and getattr(options, f"{role}_column") is None:
            found[role] = free[0]
    for role in ("item", "session", "user"):
        is_needed = role != "user" or "session" not in found
        if is_needed and not {role, "prefix"} & found.keys():
            ending = [i for i in _ending_in_a_name(header, role) if i not in found.values()]
            if len(ending) == 1 and getattr(options, f"{role}_column") is None:
                found[role] = ending[0]
    if "prefix" in found and "item" not in found:
        targets = [loose[name] for name in ("target", "label", "next") if name in loose]
        found["item"] = targets[0] if targets else found.pop("prefix")
    if found.get("clicked") == found.get("item") and options.clicked_column is None:
        found.pop("clicked", None)
    if options.min_rating is None:
        found.pop("rating", None)
    if "time" in found:
        time_name = plain(header[found["time"]])
        if time_name in ("date", "eventdate"):
            if "timeframe" in loose and "session" in found:
                found["offset"] = loose["timeframe"]
        elif {"date", "eventdate"} & set(loose):
            found["date"] = loose.get("date", loose.get("eventdate", 0))
    return found


def _ending_in_a_name(header: Sequence[str], role: str) -> list[int]:
    """The places of names such as `click_article_id`, whose last words are a usual id's name."""
    usual = {name for name in USUAL_NAMES[role].split() if name.endswith("id") and len(name) > 4}
    places = []
    for index, name in enumerate(header):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        ends_so = any("".join(words[start:]).lower() in usual for start in range(1, len(words)))
        if ends_so and not _OF_ANOTHER_ROW.search(name):
            places.append(index)
    return places


def candidates_for(role: str, header: Sequence[str]) -> list[int]:
    """The places of all columns that may have this role, the likeliest first."""
    loose = by_plain_name(header)
    usual = [loose[name] for name in USUAL_NAMES[role].split() if name in loose]
    return list(dict.fromkeys(usual + _ending_in_a_name(header, role)))


def chosen_columns(options: DataOptions) -> dict[str, str]:
    given = {role: getattr(options, f"{role}_column") for role in USUAL_NAMES}
    return {role: name for role, name in given.items() if name and name.lower() != "none"}


def names_a_list(name: str) -> bool:
    return plain(name) in USUAL_NAMES["prefix"].split() or name.lower().endswith(":token_seq")


def suffice(header: Sequence[str], found: dict[str, int]) -> bool:
    """A row that is a whole session or case needs no id."""
    is_whole = "prefix" in found or ("item" in found and names_a_list(header[found["item"]]))
    return "item" in found and (is_whole or bool({"session", "user"} & found.keys()))


def assign_roles(
    source: str, header: Sequence[str], sample: Sample, options: DataOptions
) -> dict[str, int]:
    """As `recognise`, but refuses a header that is incomplete or open to doubt."""
    found = recognise(header, options)
    values = [[row[i] for row in sample if len(row) >= len(header)] for i in range(len(header))]
    if "user" in found and options.user_column is None:
        found["user"] = _fullest_user_column(header, found, values)
    if "session" not in found and options.session_column is None:
        found |= _session_among_parameters(header, values)
    unused = {i: name for i, name in enumerate(header) if name and i not in found.values()}
    for role, name in chosen_columns(options).items():
        if role not in found and role != "rating":
            listing = _with_examples(dict(enumerate(header)), values)
            raise InputError(
                f"{source} has no column {name!r} (--{role}-column). It has {listing}."
            )
    if problems := _missing(header, found, unused, values, options):
        raise InputError(f"{source} has {' It has '.join(problems)}")
    if len(set(found.values())) < len(found):
        raise InputError(f"{source}: two column flags name the same column")
    for role, index in found.items():
        twins = [name for name in header if plain(name) == plain(header[index])]
        if len(twins) > 1 and twins.count(chosen_columns(options).get(role, "")) != 1:
            raise InputError(
                f"{source} has {len(twins)} columns named {header[index]!r}. Keep one."
            )
    if options.order_column is None and "time" in found and not {"order", "offset"} & found.keys():
        found |= {f"{SPARE}{n}": i for n, i in enumerate(_spares(found, unused, values))}
    return found


def _fullest_user_column(header: Sequence[str], found: dict[str, int], values: Sample) -> int:
    """Many exports have a mostly empty id for signed-in users, beside one for every visitor."""
    named, others = candidates_for("user", header), {i for r, i in found.items() if r != "user"}
    full = (i for i in named if i not in others and not any(map(_is_no_id, values[i])))
    return next(full, found["user"])


def _session_among_parameters(header: Sequence[str], values: Sample) -> dict[str, int]:
    """Google Analytics 4 exports each event's parameters as a list of keys and values."""
    for index, name in enumerate(header):
        numbers = f"{name.removesuffix('.key')}.value.int_value"
        if numbers in header and any(SESSION_PARAMETER in cell for cell in values[index]):
            return {PARAMETER: index, "session": header.index(numbers)}
    return {}


def _is_no_id(cell: str) -> bool:
    return cell.strip().lower() in (*NO_ID, "<na>")  # The last is how pandas prints a gap.


def _missing(
    header: Sequence[str],
    found: dict[str, int],
    unused: dict[int, str],
    values: Sample,
    options: DataOptions,
) -> list[str]:
    def likeliest(role: str) -> str:
        hinted = {i: name for i, name in unused.items() if re.search(_HINTS[role], name, re.I)}
        listing = _with_examples(hinted or unused, values)
        return f" {'The likeliest is' if hinted else 'Not in use:'} {listing}." if listing else ""

    problems = []
    if "item" not in found:
        problems.append(f"no item column: name it with --item-column.{likeliest('item')}")
    holds_lists = "item" in found and _is_list(values[found["item"]])
    if not ({"session", "user"} & found.keys() or holds_lists or suffice(header, found)):
        flags = "--session-column or --user-column"
        problems.append(f"no session or user column: name it with {flags}.{likeliest('session')}")
    if options.min_rating is not None and "rating" not in found:
        problems.append("no rating column, which --min-rating needs: name it with --rating-column.")
    if (
        "time" not in found
        and options.time_column is None
        and (doubt := _time_doubt(unused, values))
    ):
        problems.append(doubt)
    return problems


def _time_doubt(unused: dict[int, str], values: Sample) -> str | None:
    timed = {
        i: name for i, name in unused.items() if TIME_WORD.search(name) or _has_times(values[i])
    }
    if not timed:
        return None
    otherwise = "--time-column none to use the order of the rows"
    if not (own := [i for i, name in timed.items() if not _OF_A_WHOLE_SESSION.search(name)]):
        return (
            f"no time of each event: {_with_examples(timed, values)} seems to belong to a whole "
            f"session or user. Say {otherwise}."
        )
    best = max(own, key=lambda i: (_is_list(values[i]), _has_times(values[i]), len(set(values[i]))))
    example = f", such as {values[best][0]!r:.40}" if values[best] else ""
    return (
        f"no known time column, but {timed[best]!r} may be the time of each event{example}. "
        f"Say --time-column {timed[best]!r}, or {otherwise}."
    )


def _is_list(cells: Sequence[str]) -> bool:
    return bool(cells) and cells[0].startswith("[")


def _has_times(cells: Sequence[str]) -> bool:
    if _is_list(cells):
        cells = re.findall(r"[^][,'\"]+", cells[0])
    return bool(cells and _TIME_VALUE.match(cells[0].strip()))


def _with_examples(names: dict[int, str], values: Sample) -> str:
    shown = (
        f"{name[:40]!r} ({values[i][0]!r:.30})" if values[i] else repr(name[:40])
        for i, name in names.items()
    )
    return ", ".join(list(shown)[:30])


def _spares(found: dict[str, int], unused: dict[int, str], values: Sample) -> list[int]:
    """Reading them costs memory, so plain numbers are read only where times look coarse."""
    times, key = (
        values[found["time"]],
        values[found.get("session", found.get("user", found["item"]))],
    )
    is_coarse = len(set(zip(key, times, strict=True))) < len(times) or all(
        int(each) % 60 == 0 or len(each) == 8
        if each.isdecimal() and len(each) < 20
        else not re.search(r":\d\d:(?!00)", each)
        for each in times
    )
    named = [
        i
        for i, name in unused.items()
        if TIME_WORD.search(name) or OFFSET_WORD.search(name) or _has_times(values[i])
    ]
    counting = [i for i in unused if is_coarse and all(each.isdecimal() for each in values[i])]
    return list(dict.fromkeys(named + counting))[:MOST_SPARES]
