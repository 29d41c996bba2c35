# Half the capacity each, used or not.
keys:
  tenant: { header: x-tenant, show: true }
  user: { header: x-user }

limits:
  - name: user
    per: [tenant, user]
    token_bucket: { rate: 10/s, burst: 10 }
  - name: tenant
    per: [tenant]
    token_bucket: { rate: 50/s, burst: 10 }
