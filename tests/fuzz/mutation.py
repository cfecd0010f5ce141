"""Damages bytes, and the values inside msgpack, where a random byte mostly breaks the syntax."""

import math

import msgpack

_NUMBERS = (
    *(0, 1, 2, 3, 5, -1, 64, 255, 1_024, 4_096, 2**31, 10**12, 2**62, 2**64 - 1, -(2**63)),
    *(0.0, 0.5, 1.0, -1.0, 5e-324, 1e18, 1e300, math.inf, -math.inf, math.nan),
)
_TEXTS = ("", " ", "a", "s0", "default", "split", "tally", "a,b", "../a", "\0", "\n", "é" * 300)
_OTHERS = (None, True, False, [], {}, b"", [[]], [None], bytes(32))


def mutate_bytes(data, random, words=()):
    """Cut, repeat, replace or insert a few bytes. `words` are worth inserting."""
    start = random.randint(0, len(data))
    end = min(start + random.choice((0, 1, 1, 2, 8, 40)), len(data))
    piece, size = data[start:end], end - start
    pieces = [b"", piece * 2, piece * 60, random.randbytes(size), b"\xff" * size, bytes(size)]
    piece = random.choice(words if words and random.random() < 0.7 else pieces)
    return data[:start] + piece + (data[end:] if random.random() < 0.97 else b"")


def mutate_packed(data, random):
    """Change one value anywhere in a msgpack document, or else some of its bytes."""
    try:
        root = [msgpack.unpackb(data, strict_map_key=False)]
        places = list(_places(root))
        holder, key = random.choice(places)
        if isinstance(holder, dict) and random.random() < 0.15:
            value = holder.pop(key)
            if isinstance(key, int):
                holder[_changed(key, random, [key])] = value
        else:
            holder[key] = _changed(holder[key], random, [each[at] for each, at in places])
        return msgpack.packb(root[0])
    except (ValueError, TypeError, OverflowError, RecursionError):
        return mutate_bytes(data, random)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _changed(value, random, others):
    """Mostly a value of the same type, which gets past the schema."""
    if value is None or random.random() < 0.12:
        return random.choice(random.choice((_NUMBERS, _TEXTS, _OTHERS, others)))
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return random.choice((value + 1, value - 1, value * 2, *random.sample(_NUMBERS, 3)))
    if isinstance(value, str):
        words = [each for each in others if isinstance(each, str)]
        edited = mutate_bytes(value.encode(), random).decode(errors="ignore")
        return random.choice((edited, random.choice(_TEXTS), random.choice(words)))
    if isinstance(value, bytes):  # It may be a document of its own, or an array of numbers.
        return mutate_packed(value, random)
    if isinstance(value, list):
        return random.choice((value[1:], value[:-1], value[::-1], value * 2, value + value[:1], []))
    return random.choice(({}, dict(list(value.items())[1:]))) if isinstance(value, dict) else None
