"""From the billing system's export to a table with one tidy row for each customer."""

import pandas as pd


def clean(raw: pd.DataFrame) -> pd.DataFrame:
    customers = raw.drop_duplicates("customer").set_index("customer")
    return customers.assign(
        plan=customers["plan"].str.strip().str.lower(),
        monthly_fee=customers["monthly_fee"].fillna(customers["monthly_fee"].median()),
        left=(customers["left"] == "yes").astype(int),
    )
