CREATE TABLE digit (d INT);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE thousand (n INT PRIMARY KEY)
    SELECT a.d * 100 + b.d * 10 + c.d AS n FROM digit a, digit b, digit c;

CREATE TABLE product (
    id BIGINT PRIMARY KEY,
    sku VARCHAR(32) NOT NULL,
    name VARCHAR(100) NOT NULL,
    description VARCHAR(255),
    category_id INT NOT NULL,
    brand_id INT NOT NULL,
    price DECIMAL(10, 2) NOT NULL,
    stock INT NOT NULL,
    weight DOUBLE,
    status TINYINT NOT NULL,
    created_at DATETIME NOT NULL,
    updated_at DATETIME(3) NOT NULL
);

CREATE PROCEDURE add_products(thousands INT)
    INSERT INTO product
    SELECT id, CONCAT('SKU-', LPAD(id, 12, '0')), CONCAT('Product ', MD5(id)), REPEAT(MD5(-id), 6),
        id % 500, id % 2000, id % 100000 / 100, 1000, id % 977 / 10, 1,
        '2024-01-01' + INTERVAL id SECOND, '2025-01-01' + INTERVAL id SECOND
    FROM (SELECT a.n * 1000 + b.n AS id FROM thousand a, thousand b WHERE a.n < thousands) ids
    ORDER BY id;

-- Runs a statement for @n = 0, 1, 2 and so on, each time as a transaction.
CREATE PROCEDURE repeatedly(times INT, statement TEXT)
BEGIN
    SET @n = 0, @statement = statement;
    PREPARE repeated FROM @statement;
    WHILE @n < times DO
        EXECUTE repeated USING @n;
        SET @n = @n + 1;
    END WHILE;
END
