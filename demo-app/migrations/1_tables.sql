-- Names this database's keys in Redis, so that a new data folder never meets an old one's entries.
CREATE TABLE shop (namespace TEXT NOT NULL) STRICT;
INSERT INTO shop VALUES ('shop-' || lower(hex(randomblob(4))));

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    picture TEXT NOT NULL
) STRICT;

CREATE TABLE ratings (
    product_id INTEGER NOT NULL REFERENCES products,
    stars INTEGER NOT NULL
) STRICT;
CREATE INDEX ratings_by_product ON ratings (product_id);

-- A product's current sale. `round` rises when a new sale opens. `generation` rises then too, and
-- whenever the same sale is rebuilt in Redis.
CREATE TABLE sales (
    product_id INTEGER PRIMARY KEY REFERENCES products,
    round INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    stock INTEGER NOT NULL,
    per_buyer INTEGER NOT NULL,
    remaining INTEGER NOT NULL CHECK (remaining >= 0)
) STRICT;

-- Each order is for one unit.
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    reservation_id TEXT NOT NULL UNIQUE,
    number TEXT NOT NULL UNIQUE,
    product_id INTEGER NOT NULL REFERENCES products,
    round INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    buyer TEXT NOT NULL
) STRICT;
CREATE INDEX orders_by_buyer ON orders (product_id, round, buyer);

CREATE TABLE checkpoints (counter TEXT PRIMARY KEY, reserved INTEGER NOT NULL) STRICT;

CREATE TABLE documents (
    id INTEGER PRIMARY KEY,
    process TEXT NOT NULL,
    region TEXT NOT NULL,
    business_id TEXT NOT NULL,
    number TEXT NOT NULL UNIQUE,
    UNIQUE (process, region, business_id)
) STRICT;

-- Stands in for an SMS gateway. A real shop must not keep its codes.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    phone TEXT NOT NULL,
    text TEXT NOT NULL,
    sent_at INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;
