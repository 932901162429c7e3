# Merged into each service's Service.
apiVersion: v1
kind: Service
metadata: {name: each}
spec:
  # Headless, so that a caller sees every replica and spreads its calls. One address would pin it to one replica.
  clusterIP: None
  # Or an outage of the database would empty the name, and callers would back off from looking it up.
  publishNotReadyAddresses: true
  ports:
    - {name: grpc, port: 7870}
    - {name: metrics, port: 9470}
