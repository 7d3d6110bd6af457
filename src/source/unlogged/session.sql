-- MySQL 8 would else answer with times that are up to a day old.
SET time_zone = '+00:00' /*!80003 , information_schema_stats_expiry = 0 */
