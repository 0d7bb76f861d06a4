"""An inverted index from tags to the subjects that have them, and the interpreter of selectors over it.

The subjects are numbered from 0. They are nodes in one index, pods' label sets in another, volumes in a
third. A selector is matched against 64 subjects at a time.
"""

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
from vsched_kernels.compiler import Grid, Struct, grown, kernel, outline

# No selector that `vsched/columns/selectors.py` compiles nests deeper than this.
_STACK_DEPTH = 12


class LabelIndex(Struct):
    """The index of one sort of subject."""

    # By tag: a sparse bitset of its subjects, as pairs of a word's position and that word, ascending.
    # Subjects 1, 2 and 130 are [0, 0b110, 2, 0b100].
    postings: Lists
    labels_by_key: Lists  # by the tag of a key: the tags of the labels with that key, for Gt and Lt
    stack: Grid[int]  # the interpreter's bitsets; row 0 receives a selector's result


def ensure_capacity(index: LabelIndex, tags: int, words: int) -> None:
    """Grow the index for so many distinct tags, and so many words of subjects. Only Python can call this."""
    lists.ensure_capacity(index.postings, tags, 0)
    lists.ensure_capacity(index.labels_by_key, tags, 0)
    index.stack = grown(index.stack, _STACK_DEPTH, words)


def ensure_postings(index: LabelIndex, postings: int) -> None:
    """Grow the index so that `post_all` can record so many more tags. Only Python can call this."""
    # A label can add a pair for itself and a pair for its key.
    lists.ensure_capacity(index.postings, 0, 4 * postings)
    lists.ensure_capacity(index.labels_by_key, 0, postings)


@outline
def post(index: LabelIndex, tag: int, subject: int, present: bool) -> None:
    """Record that a subject has a tag, or no longer has it."""
    postings = index.postings
    segment = postings.segments[tag]
    word = subject >> 6
    # Find the end of the word's pair. Subjects mostly come in order, so the search starts from the last.
    end = segment.length
    while end and postings.values[segment.start + end - 2] > word:
        end -= 2
    if not end or postings.values[segment.start + end - 2] != word:
        lists.append(postings, tag, 0)
        lists.append(postings, tag, 0)
        for i in range(segment.start + segment.length - 1, segment.start + end + 1, -1):
            postings.values[i] = postings.values[i - 2]
        postings.values[segment.start + end] = word
        postings.values[segment.start + end + 1] = 0
        end += 2
    bit = 1 << (subject & 63)
    bits = postings.values[segment.start + end - 1]
    postings.values[segment.start + end - 1] = bits | bit if present else bits & ~bit


@kernel
def post_all(index: LabelIndex, tables: Tables, tags: Span, subject: int, present: bool) -> None:
    """Record that a subject has each of a span of tags, and each label's key, or no longer has them."""
    for row in rows(tags):
        tag = tables.ids[row]
        key = tables.tags[tag].key
        if key != NONE:
            if not lists.length(index.postings, tag):
                lists.append(index.labels_by_key, key, tag)
            post(index, key, subject, present)
        post(index, tag, subject, present)


@outline
def add_subjects(index: LabelIndex, tag: int, level: int, first_word: int) -> None:
    """Add the subjects that have a tag to one row of the stack, from `first_word` on."""
    segment = index.postings.segments[tag]
    pairs = index.postings.values
    bitset = index.stack[level]
    at = segment.start + segment.length - 2
    while at >= segment.start and pairs[at] >= first_word:
        bitset[pairs[at]] |= pairs[at + 1]
        at -= 2


@outline
def select(index: LabelIndex, tables: Tables, selector: Selector, first_word: int, end_word: int) -> None:
    """Run a selector on the subjects of a range of words, and leave those that match in `index.stack[0]`.

    The bits past the last subject are arbitrary, since NOT sets them too.
    """
    if not selector:
        index.stack[0][first_word:end_word] = -1
    top = -1
    for row in rows(selector):
        op = tables.ops[row]
        if op.code == PUSH_EMPTY:
            top += 1
            index.stack[top][first_word:end_word] = 0
        elif op.code == TAG:
            add_subjects(index, op.tag, top, first_word)
        elif op.code == NOT:
            bits = index.stack[top][first_word:end_word]
            for word in range(len(bits)):
                bits[word] = ~bits[word]
        elif op.code == AND or op.code == OR:
            top -= 1
            bits = index.stack[top][first_word:end_word]
            other = index.stack[top + 1][first_word:end_word]
            # One loop serves both: this mask lets the union through only for OR.
            if_or = -1 if op.code == OR else 0
            for word in range(len(bits)):
                bits[word] = (bits[word] & other[word]) | ((bits[word] | other[word]) & if_or)
        else:
            for at in lists.positions(index.labels_by_key, op.tag):
                tag = index.labels_by_key.values[at]
                label = tables.tags[tag]
                matches = label.number > op.number if op.code == GREATER else label.number < op.number
                if label.numeric and matches:
                    add_subjects(index, tag, top, first_word)
