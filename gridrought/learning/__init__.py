"""Learning from records, in three parts: `selection`, `classify` and `integrated`.

Beside them lies what they share: training rows (`samples`, `schema`, `columns`, `sites`,
`labels`), `splits`, the estimators (`selectors`, `pipeline`, `svr`), the compiled learners that
forecasts use too (`forest`, `radial`), and model files (`storage`).
"""
