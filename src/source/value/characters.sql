-- Every sequence of bytes that is one character in a legacy character set, and that character.
-- The only sequences of three bytes are EUC-JP's, which start with 0x8F.
SELECT code, CONVERT(CHAR(code USING $CHARSET) USING utf8mb4)
FROM (
  SELECT IF(high.n = 0, 0, IF(high.n < 128, 0x8F8000 + 0, 0) + high.n * 256) + low.n AS code
  FROM ($BYTES) AS high, ($BYTES) AS low
) AS codes
WHERE CHAR_LENGTH(CHAR(code USING $CHARSET)) = 1
  AND LENGTH(CHAR(code USING $CHARSET)) = LENGTH(CHAR(code))
