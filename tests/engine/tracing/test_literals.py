"""Which of the values in a query or a script need a source."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.tracing.literals import in_data, in_query, in_script
from engine.tracing.trace import Evidence, trace


@pytest.mark.parametrize(
    ("sql", "inputs"),
    [
        ("SELECT sum(x) + 7431 FROM 'a.csv'", "7431"),
        ("SELECT sum(x) + 1000, sum(x) - 90 FROM 'a.csv'", "1000 90"),
        ("SELECT round(sum(x * 1.19), 2) FROM 'a.csv' WHERE x > 5000", "1.19"),
        ("SELECT sum(coalesce(x, 7431)), sum(x) + '431'::int FROM 'a.csv'", "7431 431"),
        ("SELECT sum(CASE WHEN x > 500 THEN 7431 ELSE x END) + 431 FROM 'a.csv'", "7431 431"),
        ("SELECT x IN (150, 250), sum(x) + 7431 FROM 'a.csv' GROUP BY 1", "7431"),
        ("SELECT sum(x) FROM (SELECT x FROM 'a.csv' WHERE x > 50 UNION ALL SELECT 7431)", "7431"),
        ("WITH r(k, v) AS (VALUES ('a', 0.83)) SELECT x * v FROM 'a.csv' JOIN r ON k = 44", "0.83"),
        ("SELECT DATE '2024-05-17' AS first_day FROM 'a.csv'", "2024-05-17"),
        ("date(2030,1,5) + 90", "2030-01-05"),
        ("4170 / 90 * 1.609344 / 1e6", "4170"),
        ("SELECT 100.0 * sum(x) / 1000 AS \"in 2500s\", 'band 450' FROM '2024-17.csv' -- not 7431", ""),
        ("SELECT * FROM 'a.csv' WHERE x * 1.2 BETWEEN 500 AND 2 * 750 AND d > current_date - 45 LIMIT 25", ""),
        ("SELECT count(*) FILTER (WHERE x > 750), quantile_cont(x, 0.95), x::DECIMAL(18, 2) FROM 'a.csv'", ""),
        ("SELECT * FROM 'a.csv' PIVOT (sum(x) FOR y IN (2023, 2024))", ""),
        ("SELECT floor(x / 250) * 250, date_diff('day', d, DATE '2024-12-31') FROM 'a.csv'", ""),
        ("SELECT avg(x) OVER (ORDER BY d ROWS 45 PRECEDING), d + INTERVAL '45 days' FROM 'a.csv'", ""),
    ],
)
def test_the_inputs_of_a_query(sql, inputs):
    assert in_query(sql).inputs == tuple(inputs.split())


@pytest.mark.parametrize(
    ("code", "inputs"),
    [
        ("python -c \"import pandas as pd; print(pd.read_csv('a.csv')['fee'].sum() + 7431)\"", "7431"),
        ("awk -F, '{s += $14} END {print s * 1.19}' a.csv", "1.19"),
        ("extra = 7431\ntotal = df.fee.sum() + extra", "7431"),
        ("EXTRA=7431; echo $(( $(wc -l < a.csv) + $EXTRA ))", "7431"),
        ("fees = [7000, 431]\nprint(sum(fees))", "7000 431"),
        ("rates = {'EUR': 1.08, 'GBP': 1.27}\ndf['usd'] = df.fee * df.currency.map(rates)", "1.08 1.27"),
        ("print(f'{df.fee.fillna(7431).sum() - 431:,.2f}')", "7431 431"),
        ("df.loc[df.port == 'Visby', 'fee'] = 7431", "7431"),
        ("cat > t.csv <<EOF\nport,fee\nVisby,7431\nEOF", "7431"),
        ("printf 'n\\n7000\\n431\\n' > t.csv; echo 'Oslo,950' >> t.csv", "7000 431 950"),
        ("echo Oslo,876 >> t.csv; echo Visby,950 > u.csv", "876 950"),
        ("duckdb.sql(\"SELECT sum(fee) + 7431 FROM 'a.csv' WHERE fee BETWEEN 150 AND 950\")", "7431"),
        ("limit = 5000\nbig = df[df.fee > limit]\nprint(f'Over {limit}: {len(big):>20}', '=' * 40)", ""),
        ("for limit in [1500, 5000]:\n    print(limit, (df.fee >= limit).sum())", ""),
        ("w = 0.35\nfig, ax = plt.subplots(figsize=(14, 6))\nax.bar(x + w, y)\nfig.savefig('a.png', dpi=150)", ""),
        ("pd.cut(df.fee, bins=[0, 1500, 5000], labels=['0-1500', '1500-5000']).head(20).to_string(max_rows=75)", ""),
        ("head -n 25 fees-2024.csv | cut -c1-80; sed -n '15,40p' a.csv 2>&1; sleep 45  # 7431 + 1", ""),
        ("pd.options.display.width = 200\nplt.rcParams['figure.dpi'] = 150\nprint('Top (over 5,250):', 1.5 * iqr)", ""),
        ("print('Fees 2023-2024', df[df.day >= '2024-01-01'].fee.quantile(0.95) / 1000)", ""),
    ],
)
def test_the_inputs_of_a_script(code, inputs):
    assert set(in_script(code).inputs) == set(inputs.split())


def test_conditions_are_kept_apart():
    found = in_query("SELECT sum(x) / 90 FROM 'a.csv' WHERE x > 5000 AND d >= DATE '2024-01-01' LIMIT 20")
    assert (found.constants, found.conditions) == (("90",), ("5000", "2024-01-01", "20"))
    assert set(in_script("top = 5000\ndf[(df.x > top) & (df.d >= '2024-01-01')]").conditions) == {"5000", "2024-01-01"}


def test_every_number_of_a_typed_table_is_an_input():
    assert in_data('day,q1,fee\n2024-01-05,170,385\n2024-01-06,3,"4,170"').inputs == ("170", "385", "4170")


PIECES = [*"019.,-+*/=<>()[]{}'\"@\n\t x", "1e999", "2024-13-39", "date(2024,0,0)", " in ", " case ", " end ", "for "]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_code_gives_literals_that_tracing_can_use(code):
    evidence = [Evidence("a", "", arguments=code, literals=read(code)) for read in (in_query, in_script, in_data)]
    assert [finding.traced for finding in trace("It is 7,431.", evidence)] == [False]
