-- How many statements may have undone a write inside their transaction. NULL unless the table of
-- digests is full, which its row without a digest shows.
SELECT SUM(IF(EVENT_NAME LIKE '%savepoint', COUNT_STAR, SUM_ERRORS + SUM_WARNINGS))
FROM performance_schema.events_statements_summary_global_by_event_name
WHERE EVENT_NAME REGEXP '^statement/(sql/(insert|update|delete|replace|load|rollback_to)|sp/stmt|com/Execute)'
  AND EXISTS (SELECT 1 FROM performance_schema.events_statements_summary_by_digest WHERE DIGEST IS NULL)
