import { Injectable, Logger, Module, type OnApplicationShutdown } from '@nestjs/common';
import { PermanentError } from 'keylane';

export interface Order {
  product: string;
  quantity: number;
}

/** Stands in for a database pool. */
@Injectable()
export class Ledger implements OnApplicationShutdown {
  private readonly logger = new Logger(Ledger.name);
  private open = true;
  private entries = 0;

  async write({ product, quantity }: Order): Promise<void> {
    await new Promise((resolve) => setTimeout(resolve, 20));
    if (!this.open) throw new Error('the ledger is closed');
    this.entries++;
    this.logger.log(`Reserved ${quantity} of ${JSON.stringify(product)}`);
  }

  onApplicationShutdown(): void {
    this.open = false;
    this.logger.log(`Closed after ${this.entries} entries`);
  }
}

@Injectable()
export class StockService {
  constructor(private readonly ledger: Ledger) {}

  async reserve(order: Order): Promise<void> {
    if (!(order?.quantity > 0)) throw new PermanentError('an order needs a quantity');
    await this.ledger.write(order);
  }
}

@Module({ providers: [Ledger, StockService], exports: [StockService] })
export class StockModule {}
