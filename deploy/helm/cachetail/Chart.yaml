apiVersion: v2
name: cachetail
description: Follows a MySQL or MariaDB binlog and keeps a Redis cache true to it
type: application
version: 0.1.0
appVersion: 0.1.0
