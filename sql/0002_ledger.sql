-- The ledger. Nothing here has a foreign key, because history outlives its tenants, keys and
-- providers. Times are milliseconds since 1970. docs/ledger.md explains how the tables are read.

-- Each distinct combination of what the log can be filtered by. The id is a hash of the rest.
CREATE TABLE request_kinds (
    id BIGINT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    requested_model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    status BIGINT NOT NULL,
    error_code TEXT NOT NULL,
    seen_until BIGINT NOT NULL
) /* sqlite: WITHOUT ROWID */;

-- The log. `record` is the JSON of synapass.core.records.Record.
CREATE TABLE requests (
    id TEXT /* postgres: COLLATE "C" */ PRIMARY KEY,
    started_at BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    key_id TEXT /* postgres: COLLATE "C" */ NOT NULL,
    client_request_id TEXT,
    record TEXT NOT NULL
);
CREATE INDEX requests_by_time ON requests (started_at, kind);
CREATE INDEX requests_by_key ON requests (key_id, started_at, kind);
CREATE INDEX requests_by_client_id ON requests (client_request_id, started_at)
    WHERE client_request_id IS NOT NULL;

-- How many requests of a kind started in the `grain` milliseconds from `bucket`.
CREATE TABLE request_counts (
    grain BIGINT NOT NULL,
    bucket BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    requests BIGINT NOT NULL,
    PRIMARY KEY (grain, bucket, kind)
) /* sqlite: WITHOUT ROWID */;

-- What was used in the `grain` milliseconds from `bucket`, once in each breakdown:
--
--   breakdown     tenant_id   name        detail
--   tenant        tenant
--   key           tenant      key id
--   tag           tenant      name=value
--   tenant_lane   tenant      provider    model
--   lane                      provider    model
--
-- An amount is `micro` * 10^6 + `pico` picodollars: as one number, $9.3 million would overflow.
CREATE TABLE usage_totals (
    breakdown TEXT /* postgres: COLLATE "C" */ NOT NULL,
    grain BIGINT NOT NULL,
    bucket BIGINT NOT NULL,
    tenant_id TEXT /* postgres: COLLATE "C" */ NOT NULL,
    name TEXT /* postgres: COLLATE "C" */ NOT NULL,
    detail TEXT /* postgres: COLLATE "C" */ NOT NULL,
    requests BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    canceled BIGINT NOT NULL,
    interrupted BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    cache_hits BIGINT NOT NULL,
    fallbacks BIGINT NOT NULL,
    failed_attempts BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    cost_micro BIGINT NOT NULL,
    cost_pico BIGINT NOT NULL,
    savings_micro BIGINT NOT NULL,
    savings_pico BIGINT NOT NULL,
    -- Successful requests alone: the sum of their latencies, and a histogram of them.
    latency_ms BIGINT NOT NULL,
    within_5ms BIGINT NOT NULL,
    within_10ms BIGINT NOT NULL,
    within_25ms BIGINT NOT NULL,
    within_50ms BIGINT NOT NULL,
    within_100ms BIGINT NOT NULL,
    within_150ms BIGINT NOT NULL,
    within_250ms BIGINT NOT NULL,
    within_400ms BIGINT NOT NULL,
    within_600ms BIGINT NOT NULL,
    within_1000ms BIGINT NOT NULL,
    within_1500ms BIGINT NOT NULL,
    within_2500ms BIGINT NOT NULL,
    within_4000ms BIGINT NOT NULL,
    within_6000ms BIGINT NOT NULL,
    within_10000ms BIGINT NOT NULL,
    within_15000ms BIGINT NOT NULL,
    within_25000ms BIGINT NOT NULL,
    within_40000ms BIGINT NOT NULL,
    within_60000ms BIGINT NOT NULL,
    within_120000ms BIGINT NOT NULL,
    within_300000ms BIGINT NOT NULL,
    within_3600000ms BIGINT NOT NULL,
    PRIMARY KEY (breakdown, grain, bucket, tenant_id, name, detail)
) /* sqlite: WITHOUT ROWID */;
-- Keys are many, so a few of them must be found without reading every bucket whole.
-- SQLite takes this index for a query that says LIKE too, and the primary key for one that says =.
CREATE INDEX usage_totals_by_key ON usage_totals (name, grain, bucket) WHERE breakdown LIKE 'key';

-- What a key's requests cost under each policy that applied to them. Only budgets ask, so this has
-- nothing but cost, and no grain finer than a day.
CREATE TABLE policy_costs (
    tenant_id TEXT /* postgres: COLLATE "C" */ NOT NULL,
    policy_id TEXT /* postgres: COLLATE "C" */ NOT NULL,
    grain BIGINT NOT NULL,
    bucket BIGINT NOT NULL,
    key_id TEXT /* postgres: COLLATE "C" */ NOT NULL,
    cost_micro BIGINT NOT NULL,
    cost_pico BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, policy_id, grain, bucket, key_id)
) /* sqlite: WITHOUT ROWID */;

-- One row: retention has deleted the requests that started before this time.
CREATE TABLE ledger_horizon (kept_since BIGINT NOT NULL);
INSERT INTO ledger_horizon VALUES (0);
