-- The clients' sessions whose logging is off, and whether each has done anything lately.
SELECT thread.THREAD_ID, thread.PROCESSLIST_COMMAND <> 'Sleep' OR thread.PROCESSLIST_TIME < 30
FROM performance_schema.variables_by_thread AS variable
JOIN performance_schema.threads AS thread USING (THREAD_ID)
WHERE variable.VARIABLE_NAME = 'sql_log_bin' AND variable.VARIABLE_VALUE = 'OFF'
  AND thread.NAME LIKE '%one_connection'
