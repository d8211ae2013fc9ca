"""Why a built-in model gives a score: each column's effect, beside a typical row's.

It takes only the model and the columns' pooled statistics, so no site sends anything for it.
`typical` makes up rows from those, `effects` shares a score out among the columns, `shapes` sums
that up for the report, and `explaining` does so for `predict --explain`.
"""
