# The input looks like order lines. Check the columns below; it has: order_id, product, quantity.
# Paths are relative to this file. Run it with: streamfim run JOB.yaml
command: rules

input:
  # Files, folders, globs, or - for standard input.
  path: orders.csv
  # A basket a row, an item a row, a column an item, or a column a category.
  # layout: baskets|long|onehot|table
  # The column that says which basket a row belongs to. Repeat it for a composite key.
  basket_column: order_id
  # The column of items. A list column is one basket a row.
  item_column: product
  # A column to leave out.
  # ignore_column: COLUMN
  # One character, or comma, tab, semicolon, pipe or whitespace. Default: what prevails at the start of
  # the file.
  # separator: CHAR
  # The encoding of text files. Default: utf-8.
  # encoding: utf-8
  # The first row is data. Columns go by position, from 1.
  # no_header: true
  # The first row of a file of baskets is a header, to be skipped.
  # header: true
  # A value that stands for no item.
  # missing: TOKEN
  # Put names in lower case, so that Tea and tea are one item.
  # fold_case: true
  # A file of two columns: an item, and its new name.
  # item_map: FILE

mine:
  # The least share of baskets, as 0.01 or 1%. Default: 1%.
  min_support: 1%
  # The least number of baskets, in place of a share.
  # min_count: NUMBER
  # Only the best N, with ties: itemsets by count, rules by lift. For recommend, the items per basket
  # (default: 5).
  # top: NUMBER
  # The fewest items in a result. Default: 1.
  # min_length: 1
  # The most items in a result; both sides of a rule count. Default: no limit, but 5 for train.
  # max_length: NUMBER
  # An item that every result holds.
  # include: ITEM
  # An item to remove from the baskets.
  # exclude: ITEM
  # More rows than this are an error. Default: 100000000.
  # max_results: 100000000

rules:
  # Itemsets saved as Parquet, in place of the input.
  # itemsets: FILE
  # The least confidence. Default: 0.5.
  # min_confidence: 0.5
  # The least lift.
  # min_lift: NUMBER
  # The least interest: confidence minus the consequent's support.
  # min_interest: NUMBER
  # The greatest p-value of Fisher's exact test, after --correction.
  # max_p_value: NUMBER
  # How p-values are adjusted for the number of rules tested. Default: bonferroni.
  # correction: bonferroni
  # The most items in a consequent.
  # max_consequent: NUMBER
  # An item that every antecedent holds.
  # antecedent: ITEM
  # An item that every consequent holds.
  # consequent: ITEM
  # Drop a rule if one with the same consequent and a smaller antecedent is as confident.
  # non_redundant: true
  # An extra column: antecedent_support, consequent_support, representativity, zhangs_metric, jaccard,
  # certainty, kulczynski, improvement, p_value, adjusted_p_value or all.
  # measure: NAME
  # The column of labels. Every consequent is one of them.
  # class_column: COLUMN
  # Take --min-support as a share of each class.
  # per_class_support: true
  # Cut a table's numeric columns into this many quantiles; 0 for none. Default: 4 with --class-column,
  # else 0.
  # bins: NUMBER

run:
  # The bound on peak resident memory, as 512MiB or 2GB. Default: 1GiB, or half of the machine's if that
  # is less.
  # memory: 1GiB
  # The most threads to use. Default: one per core.
  # threads: NUMBER
  # Where pairs are counted: auto, triangular, lmdb, pcy, multistage, multihash, or an installed store.
  # Default: auto.
  # store: auto
  # The plan of passes. Default: auto.
  # algorithm: auto
  # The folder for scratch files. Turns on checkpoints.
  # work_dir: FOLDER
  # Go on from the last finished pass in --work-dir.
  # resume: true
  # Run on the Dask cluster with this scheduler.
  # cluster: ADDRESS

output:
  # The file for the results: .parquet, .csv, .jsonl or .txt.
  path: rules.parquet
  # The format, if not that of the file's name.
  # format: parquet|csv|jsonl|txt
  # Order the results by this column: numbers from the greatest, sets by name.
  # sort: COLUMN
  # The file for the run's profile: .json or .html.
  # report: FILE
  # Show no progress and no summary.
  # quiet: true
