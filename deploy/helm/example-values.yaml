# helm install shop deploy/helm/cachetail -f deploy/helm/example-values.yaml

# kubectl create secret generic shop-passwords --from-file=mysql --from-file=redis
existingSecret: shop-passwords

podMonitor:
  enabled: true

config:
  name: shop
  mysql:
    url: mysql://cdc@mysql:3306
    password_file: /secrets/mysql
  redis:
    url: redis://redis:6379/0
    password_file: /secrets/redis
  rules:
    - name: product
      table: shop.product
      keys: ["product:{id}", "product:sku:{sku|lower}"]
      watch_columns: [name, price]
