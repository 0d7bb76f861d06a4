"""Selectors as bitmasks. One inverted index serves nodes, pods' label sets and volumes alike."""

from vsched_kernels.columns import lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import (
    AND,
    GREATER,
    NONE,
    NOT,
    OR,
    PUSH_EMPTY,
    TAG,
    Selector,
    Span,
    Tables,
    rows,
)
from vsched_kernels.compiler import Grid, Struct, kernel, outline

STACK_DEPTH = 12
# For each tag of a subject: two items for it, two for its key, and one among the key's values.
APPENDS_PER_TAG = 4


class Index(Struct):
    postings: Lists  # by tag: pairs of a word's position and its bits, ascending
    values: Lists  # by key: the tags of its values
    stack: Grid[int]  # its first row receives a selector's result


@outline
def post(index: Index, tag: int, subject: int, present: bool) -> None:
    """Record that a subject has a tag, or no longer has it."""
    postings, word, bit = index.postings, subject >> 6, 1 << (subject & 63)
    segment = postings.segments[tag]
    at = segment.length
    while at and postings.values[segment.start + at - 2] > word:
        at -= 2
    if not at or postings.values[segment.start + at - 2] != word:
        lists.append(postings, tag, 0)
        lists.append(postings, tag, 0)
        for i in range(segment.start + segment.length - 1, segment.start + at + 1, -1):
            postings.values[i] = postings.values[i - 2]
        postings.values[segment.start + at] = word
        postings.values[segment.start + at + 1] = 0
        at += 2
    bits = postings.values[segment.start + at - 1]
    postings.values[segment.start + at - 1] = bits | bit if present else bits & ~bit


@kernel
def post_all(index: Index, tables: Tables, tags: Span, subject: int, present: bool) -> None:
    for row in rows(tags):
        tag = tables.ids[row]
        key = tables.tags[tag].key
        if key != NONE:
            if not lists.length(index.postings, tag):
                lists.append(index.values, key, tag)
            post(index, key, subject, present)
        post(index, tag, subject, present)


@outline
def add_tag(index: Index, tag: int, level: int, first_word: int) -> None:
    """Add the subjects that have a tag to a row of the stack."""
    segment, values, bits = index.postings.segments[tag], index.postings.values, index.stack[level]
    at = segment.start + segment.length - 2
    while at >= segment.start and values[at] >= first_word:
        bits[values[at]] |= values[at + 1]
        at -= 2


@outline
def select(index: Index, tables: Tables, selector: Selector, first_word: int, end_word: int) -> None:
    """Match a selector against these words' subjects. Bits past the last subject are arbitrary."""
    top = -1
    if not selector:
        index.stack[0][first_word:end_word] = -1
    for row in rows(selector):
        op = tables.ops[row]
        if op.code == PUSH_EMPTY:
            top += 1
            index.stack[top][first_word:end_word] = 0
        elif op.code == TAG:
            add_tag(index, op.tag, top, first_word)
        elif op.code == NOT:
            bits = index.stack[top][first_word:end_word]
            for word in range(len(bits)):
                bits[word] = ~bits[word]
        elif op.code == AND or op.code == OR:
            top -= 1
            bits, other = index.stack[top][first_word:end_word], index.stack[top + 1][first_word:end_word]
            either = -1 if op.code == OR else 0
            for word in range(len(bits)):
                bits[word] = (bits[word] & other[word]) | ((bits[word] | other[word]) & either)
        else:
            for at in lists.items(index.values, op.tag):
                value = tables.tags[index.values.values[at]]
                beyond = value.number > op.number if op.code == GREATER else value.number < op.number
                if value.numeric and beyond:
                    add_tag(index, index.values.values[at], top, first_word)
