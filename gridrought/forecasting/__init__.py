"""Forecasts of an index, their backtests, and the leakage audit.

A call checks its `Settings`, reads its `Inputs` and makes a `Fold` for each fit (`choices`,
`inputs` with `predictors` and `runs`, `folds`). What cells share is settled first (`sharing`).
Then `outlook.Outlook` takes each batch of cells through four steps:

1. `climate` fits the index, and holds the training years as members.
2. `calibration` finds what any seasonal runs expect of the unknown steps.
3. `features` and `training` learn what is left, with the `models` asked for.
4. `climate` moves the members by both, and joins them to the steps that are known.

Arrays of a batch are tiles, as `map_cells` gives them: their first and last axes span the cells.
Shapes in this package name only the axes between those two.
"""
