"""The models and the data of the large projects."""

from dataclasses import dataclass

CUSTOMERS = 100_000


@dataclass
class Workload:
    """`facts` gives rows from a column `i`; `correction` is a REPLACE list that alters one."""

    name: str
    facts: str
    correction: str
    dimensions: dict[str, str]
    models: dict[str, str]

    def with_csv(self) -> "Workload":
        models = {name: sql.replace("facts/*.parquet", "facts.csv") for name, sql in self.models.items()}
        return Workload(f"{self.name} CSV", self.facts, self.correction, self.dimensions, models)


CHAIN = Workload(
    "chain",
    f"""i AS event_id, (hash(i) % {CUSTOMERS})::INTEGER AS customer_id,
        TIMESTAMP '2024-01-01' + to_seconds(i * 3) AS happened_at,
        ['view', 'click', 'purchase', 'refund', 'test'][(hash(i, 1) % 5)::INTEGER + 1] AS kind,
        ((hash(i, 2) % 50000) / 100)::DECIMAL(10, 2) AS amount""",
    "(amount + 1)::DECIMAL(10, 2) AS amount",
    {
        "customers": f"SELECT range::INTEGER AS customer_id, 'customer ' || range AS name, "
        f"'region ' || range % 12 AS region FROM range({CUSTOMERS})"
    },
    {
        "raw.events": "SELECT * FROM 'data/facts/*.parquet'",
        "raw.customers": "SELECT * FROM 'data/customers.parquet'",
        "staging.events": "SELECT * FROM raw.events WHERE kind <> 'test'",
        "staging.enriched": "SELECT e.*, c.name, c.region FROM staging.events e "
        "JOIN raw.customers c USING (customer_id)",
        "mart.by_day": "SELECT happened_at::DATE AS day, region, count(*) AS events, sum(amount) AS revenue "
        "FROM staging.enriched GROUP BY ALL",
        "mart.by_customer": "SELECT customer_id, count(*) AS events, sum(amount) AS revenue, "
        "max(happened_at) AS last_at FROM staging.enriched GROUP BY customer_id",
        "mart.latest": "SELECT * FROM staging.enriched "
        "QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY happened_at DESC) = 1",
    },
)

# Another shape: text keys, floats, outer and anti joins, a window over every row, a union, stacked CTEs.
SENSORS = Workload(
    "sensors",
    """'device-' || lpad((i // 500 * 7919 % 40000)::VARCHAR, 9, '0') AS device, i AS sequence,
        DATE '2025-01-01' + (i // 30000)::INTEGER AS day, (hash(i) % 4000) / 64 AS reading,
        CASE WHEN hash(i, 1) % 50 = 0 THEN 'fault ' || hash(i, 2) % 9 END AS fault""",
    "reading + 0.5 AS reading",
    {
        "devices": "SELECT 'device-' || lpad(range::VARCHAR, 9, '0') AS device, 'site ' || range % 700 "
        "AS site FROM range(39000)",
        "retired": "SELECT 'device-' || lpad((range * 37)::VARCHAR, 9, '0') AS device FROM range(1000)",
    },
    {
        "raw.readings": "SELECT * FROM 'data/facts/*.parquet'",
        "staging.live": "SELECT r.*, d.site FROM raw.readings r LEFT "
        "JOIN 'data/devices.parquet' d USING (device) "
        "WHERE NOT EXISTS (FROM 'data/retired.parquet' x WHERE x.device = r.device)",
        "staging.steps": "SELECT device, sequence, reading - lag(reading) OVER (PARTITION BY device "
        "ORDER BY sequence) AS step "
        "FROM staging.live",
        "mart.alarms": "SELECT device, 'jump' AS why FROM staging.steps WHERE abs(step) > 60 "
        "UNION ALL SELECT DISTINCT device, fault FROM staging.live WHERE fault IS NOT NULL",
        "mart.sites": "WITH daily AS (SELECT site, day, median(reading) AS typical, count(DISTINCT "
        "device) AS devices "
        "FROM staging.live GROUP BY ALL) SELECT day, max(typical) AS highest, sum(devices) AS devices "
        "FROM daily GROUP BY day",
    },
)

# Marts as analysts write them, each of which needs a stage.
MARTS = Workload(
    "marts",
    f"""i AS version, if(hash(i, 9) % 10 = 0, i // 5000 * 5000 + (hash(i, 8) % 5000)::BIGINT, i) AS order_id,
        (hash(i) % {CUSTOMERS})::INTEGER AS customer_id,
        TIMESTAMP '2024-01-01' + to_seconds(i * 3) AS ordered_at,
        ['new', 'paid', 'shipped', 'returned'][(hash(i, 1) % 4)::INTEGER + 1] AS status,
        (hash(i, 2) % 2000) / 4 AS amount""",
    "amount + 1 AS amount",
    CHAIN.dimensions,
    {
        "raw.orders": "SELECT * FROM 'data/facts/*.parquet'",
        "raw.customers": "SELECT * FROM 'data/customers.parquet'",
        "mart.daily": "WITH latest AS (SELECT * FROM raw.orders "
        "QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY version DESC) = 1) "
        "SELECT ordered_at::DATE AS day, status, count(*) AS orders, sum(amount) AS revenue "
        "FROM latest GROUP BY ALL",
        "mart.regions": "SELECT region, status, round(sum(amount)) AS revenue, avg(amount) AS mean "
        "FROM raw.orders JOIN raw.customers USING (customer_id) GROUP BY ALL HAVING count(*) > 10",
        "mart.customers": "WITH totals AS (SELECT customer_id, min(ordered_at) AS since, "
        "sum(amount) AS spent FROM raw.orders GROUP BY 1) "
        "SELECT * FROM raw.customers LEFT JOIN totals USING (customer_id)",
    },
)


# Reports with totals, ROLLUP, NOT IN, ASOF and LIMIT.
HELP_DESK = Workload(
    "help desk",
    """i AS message, i // 6 AS ticket, (hash(i // 6) % 300)::INTEGER AS agent,
        TIMESTAMP '2025-01-01' + to_seconds(i * 2) AS sent_at, hash(i, 1) % 3 = 0 AS is_reply,
        (hash(i, 2) % 900)::INTEGER AS words, nullif(hash(i, 3) % 6, 0)::INTEGER AS stars""",
    "words + 1 AS words",
    {
        "agents": "SELECT range::INTEGER AS agent, 'team ' || range % 14 AS team FROM range(290)",
        "rates": "SELECT TIMESTAMP '2024-12-01' + to_days(range::INTEGER * 7) AS since, "
        "(20 + range % 9)::DECIMAL(6, 2) AS rate FROM range(100)",
    },
    {
        "raw.messages": "FROM 'data/facts/*.parquet'",
        "raw.agents": "FROM 'data/agents.parquet'",
        "raw.rates": "FROM 'data/rates.parquet'",
        "mart.totals": "SELECT count(*) AS messages, avg(stars) AS stars, max(sent_at) AS latest "
        "FROM raw.messages",
        "mart.longest": "SELECT ticket, sum(words) AS words FROM raw.messages GROUP BY ticket "
        "ORDER BY words DESC, ticket LIMIT 50",
        "mart.teams": "SELECT team, date_trunc('month', sent_at) AS month, count(*) AS messages, "
        "count(DISTINCT ticket) AS tickets FROM raw.messages LEFT JOIN raw.agents USING (agent) "
        "GROUP BY ROLLUP (1, 2)",
        "mart.unanswered": "SELECT DISTINCT ticket FROM raw.messages "
        "WHERE ticket NOT IN (SELECT ticket FROM raw.messages WHERE is_reply)",
        "mart.share": "SELECT agent, sum(words) / sum(sum(words)) OVER () AS share FROM raw.messages "
        "GROUP BY agent",
        "mart.cost": "SELECT sent_at::DATE AS day, sum(words * rate) AS cost FROM raw.messages "
        "ASOF JOIN raw.rates ON sent_at >= since GROUP BY day",
        "mart.last_word": "SELECT DISTINCT ON (ticket) ticket, message, is_reply FROM raw.messages "
        "ORDER BY ticket, message DESC",
    },
)

# A parcel carrier's reports. The engine is not tuned to this one: keep it so.
HELD_OUT = Workload(
    "held out",
    """i AS scan, i // 5 AS parcel, (hash(i // 5) % 20000)::INTEGER AS sender,
        (hash(i, 1) % 400)::INTEGER AS depot, TIMESTAMP '2025-01-01' + to_seconds(i * 2) AS scanned_at,
        ['taken', 'sorted', 'sent', 'loaded', if(hash(i, 2) % 40 = 0, 'lost', 'delivered')][i % 5 + 1]
        AS step, (hash(i // 5, 3) % 30000)::INTEGER AS grams""",
    "grams + 1 AS grams",
    {
        "depots": "SELECT range::INTEGER AS depot, 'area ' || range % 9 AS area FROM range(400)",
        "senders": "SELECT range::INTEGER AS sender, 'plan ' || range % 4 AS plan FROM range(20500)",
    },
    {
        "raw.scans": "FROM 'data/facts/*.parquet'",
        "raw.depots": "FROM 'data/depots.parquet'",
        "raw.senders": "FROM 'data/senders.parquet'",
        "staging.parcels": "SELECT parcel, sender, min(scanned_at) AS taken_at, max(grams) AS grams, "
        "arg_max(step, scan) AS state FROM raw.scans GROUP BY ALL",
        "mart.areas": "PIVOT (SELECT area, step FROM raw.scans JOIN raw.depots USING (depot)) ON step",
        "mart.summary": "SELECT count(*) AS parcels, count(DISTINCT sender) AS senders, "
        "count(*) FILTER (state = 'lost') / count(*) AS lost FROM staging.parcels",
        "mart.growth": "WITH weeks AS (SELECT date_trunc('week', taken_at) AS week, sum(grams) AS grams "
        "FROM staging.parcels GROUP BY 1) "
        "SELECT *, grams - lag(grams) OVER (ORDER BY week) AS gain FROM weeks",
        "mart.senders": "SELECT *, (SELECT max(taken_at) FROM staging.parcels p WHERE p.sender = s.sender) "
        "AS last_at FROM raw.senders s",
        "mart.heavy": "SELECT plan, quantile_disc(grams, 0.9) AS grams FROM staging.parcels "
        "JOIN raw.senders USING (sender) GROUP BY plan",
        "mart.open": "SELECT parcel FROM raw.scans WHERE step = 'taken' "
        "EXCEPT SELECT parcel FROM raw.scans WHERE step = 'delivered'",
    },
)
