"""How each pass divides the working memory, which is what the interpreter and the item table leave of the budget.

A pass sizes its buffers by these fractions, on all threads together. What it does not take holds scratch data.
"""

CHUNKS = 0.25
"""Text and Arrow batches on their way to being encoded."""
DICTIONARIES, ROOMY_DICTIONARIES, CLASS_DICTIONARIES = 0.2, 0.35, 0.05
"""The local dictionaries: as a rule, in a read that holds nothing else, and of the classes."""
EARLY_FILTER, EARLY_FILTER_OF_LINES = 0.4, 0.25
"""PCY's buckets, when they are filled during the read."""
LINE_BUFFERS = 0.2
GROUPING = 0.25

COUNT_BUFFERS = 0.2
ADDING_UP = 0.6
ID_LOOK_UP = 0.05

SWEEP = 0.1
"""The recoded baskets of any sweep."""
COUNT_STORE = 0.5
CANDIDATES, BIT_BLOCKS = 0.25, 0.08
"""Given itemsets with their counts, and the baskets as bits in which they are counted."""
SAMPLE = 0.25
"""Toivonen's, which is scratch data, and so not held by any pass."""
MERGED_ROWS = 0.3

PARTNER_FLAGS = 1 / 16
PROJECTION_INDEX, PROJECTION_OUTPUT, PROJECTION_BUFFERS = 0.05, 0.06, 1 / 3

ARENA, ARENA_RESERVE = 0.25, 0.25 / 4
LOADED_PROJECTIONS, PROJECTION_PIECES = 0.3, 0.01
SEARCH_OUTPUT, DEFERRED_ROWS = 0.08, 0.032
NODE_BATCHES = 0.25

RESULT_PIECES = 0.25
"""Any pass over itemsets or rules, with their names."""
SUBSET_TABLE, SUBSET_PARTS, SUBSET_PIECES = 0.4, 0.35, 0.016
RULE_TRIE, MATCHING = 0.45, 0.3
SORTED_RUNS = 0.5
ROW_GROUP, WRITTEN_FOOTER = 1 / 3, 0.35
TRANSFER = 3 / 16
"""On a cluster: messages that are being made, sent and received."""


HELD_TOGETHER = {
    "read": (CHUNKS, ROOMY_DICTIONARIES),
    "read, with PCY's first filter": (CHUNKS, DICTIONARIES, EARLY_FILTER),
    "read order lines": (CHUNKS, DICTIONARIES, CLASS_DICTIONARIES, LINE_BUFFERS),
    "group order lines": (CHUNKS, DICTIONARIES, CLASS_DICTIONARIES, GROUPING, EARLY_FILTER_OF_LINES),
    "count items": (COUNT_BUFFERS, ADDING_UP, TRANSFER),
    "give items their ids": (ID_LOOK_UP,),
    "count pairs, with Toivonen's candidates": (SWEEP, COUNT_STORE, CANDIDATES, BIT_BLOCKS),
    "merge the workers' pairs": (COUNT_STORE, TRANSFER),
    "pack baskets": (SWEEP, MERGED_ROWS, 2 * BIT_BLOCKS),
    "project": (SWEEP, PARTNER_FLAGS, PROJECTION_INDEX, PROJECTION_OUTPUT, PROJECTION_BUFFERS, TRANSFER),
    "search": (SWEEP, ARENA, ARENA_RESERVE, LOADED_PROJECTIONS, PROJECTION_PIECES, SEARCH_OUTPUT, DEFERRED_ROWS),
    "search in batches": (NODE_BATCHES, CANDIDATES, BIT_BLOCKS),
    "rules": (RESULT_PIECES, SUBSET_TABLE),
    "rules, by a partitioned join": (RESULT_PIECES, SUBSET_PARTS, 2 * SUBSET_PIECES),
    "match rules": (RULE_TRIE, MATCHING),
    "sort": (RESULT_PIECES, SORTED_RUNS),
    "write": (RESULT_PIECES, ROW_GROUP, WRITTEN_FOOTER),
}
"""What each pass may hold at one time. A test checks that none adds up to more than the whole."""

# The rest are limits on what the input dictates, as fractions of all that the ledger can grant. Most inputs need
# far less, so nothing is kept free for them. One that needs more than is left is refused, with a budget that would do.

ITEM_TABLE = 0.5
FILE_LIST, LISTING = 0.8, 0.5
"""What a run holds for its input files, and any one list that is made while they are found."""
TEXT_COLUMNS = 0.8
SPARSE_COPY = 0.25
LONGEST_LINE = 1 / 8
"""For each thread's line, of that thread's part."""
PARQUET_PAGES, PARQUET_FOOTER = 0.5, 0.65
ARCHIVE_TABLES = 0.4
"""A zip archive's directory, or a workbook's texts and styles."""
COMPRESSION_WINDOW = 0.4
"""Only for the advice, so that the budget which it names has room for the read too."""
