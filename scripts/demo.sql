-- The demo's shop, and a user with the three grants that cachetail needs.
CREATE USER cdc IDENTIFIED BY 'cdc-secret';
GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc;

CREATE DATABASE shop;
USE shop;

CREATE TABLE product (
    id    INT PRIMARY KEY,
    sku   VARCHAR(20) NOT NULL UNIQUE,
    name  VARCHAR(100) NOT NULL,
    price DECIMAL(8, 2) NOT NULL,
    views INT NOT NULL DEFAULT 0
);

INSERT INTO product (id, sku, name, price) VALUES
    (1, 'KETTLE', 'Steel kettle', 39.00),
    (2, 'TEAPOT', 'Clay teapot', 24.50);
