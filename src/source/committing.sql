-- The statements that may be in the binlog but not yet visible. MySQL 5.7 shows an explicit
-- COMMIT as "starting".
SELECT CONCAT_WS(':', thread.THREAD_ID, statement.EVENT_ID)
FROM performance_schema.threads AS thread
LEFT JOIN performance_schema.events_statements_current AS statement USING (THREAD_ID)
WHERE thread.TYPE = 'FOREGROUND'
  AND thread.PROCESSLIST_ID <> CONNECTION_ID()
  AND thread.PROCESSLIST_COMMAND NOT IN ('Sleep', 'Daemon', 'Binlog Dump', 'Binlog Dump GTID')
  AND (thread.PROCESSLIST_STATE IN ('waiting for handler commit', 'query end', 'starting')
    OR thread.PROCESSLIST_STATE LIKE '%semi-sync ACK%')
