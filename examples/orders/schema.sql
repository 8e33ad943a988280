CREATE TABLE stock (
  product text PRIMARY KEY,
  available integer NOT NULL CHECK (available >= 0)
);

INSERT INTO stock VALUES ('kettle', 10), ('teapot', 2);
