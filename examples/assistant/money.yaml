name: money
rows: money.csv
policy: Never recommend a particular investment.
exam: money-examples.csv
