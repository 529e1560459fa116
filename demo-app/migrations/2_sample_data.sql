INSERT INTO products (id, name, price_cents, picture) VALUES
    (1, 'Gooseneck kettle', 6900, 'kettle'),
    (2, 'Stoneware mug', 1800, 'mug'),
    (3, 'Cast-iron teapot', 5400, 'teapot'),
    (4, 'Hand grinder', 8900, 'grinder'),
    (5, 'Pour-over set', 3200, 'dripper'),
    (6, 'Sencha, 100 g', 1450, 'tin'),
    (7, 'Moka pot', 3900, 'moka'),
    (8, 'Travel flask', 2700, 'flask');

-- 12,000 generated ratings, so that reading a product is real work.
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 12000)
INSERT INTO ratings (product_id, stars)
SELECT 1 + n % 101 % 8, 5 - n % (2 + n % 101 % 8 * 3 % 7) / 2 FROM counter;

INSERT INTO sales (product_id, round, generation, stock, per_buyer, remaining) VALUES (1, 1, 0, 500, 1, 500);
