command: rules
input:  {path: orders.csv, basket_column: order_id, item_column: product}
mine:   {min_support: 10%}
rules:  {min_confidence: 0.6}
run:    {memory: 1GiB, store: auto}
output: {path: rules.parquet, report: run.html}
