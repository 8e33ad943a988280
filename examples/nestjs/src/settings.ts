export const {
  KAFKA_BOOTSTRAP_SERVERS = 'localhost:9092',
  KAFKA_GROUP_ID = 'stock',
  ORDERS_TOPIC = 'orders',
  HOST = '127.0.0.1',
  PORT = '3000',
} = process.env;
