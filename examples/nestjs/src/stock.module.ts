import { Injectable, Logger, Module, type OnModuleDestroy } from '@nestjs/common';
import { IsInt, IsString, Min } from 'class-validator';

export class Order {
  @IsString()
  product!: string;

  @IsInt()
  @Min(1)
  quantity!: number;
}

/** Stands in for a database pool. */
@Injectable()
export class Ledger implements OnModuleDestroy {
  private readonly logger = new Logger(Ledger.name);
  private open = true;
  private entries = 0;

  async write({ product, quantity }: Order): Promise<void> {
    await new Promise((resolve) => setTimeout(resolve, 20));
    if (!this.open) throw new Error('the ledger is closed');
    this.entries++;
    this.logger.log(`Reserved ${quantity} of ${JSON.stringify(product)}`);
  }

  onModuleDestroy(): void {
    this.open = false;
    this.logger.log(`Closed after ${this.entries} entries`);
  }
}

@Injectable()
export class StockService {
  constructor(private readonly ledger: Ledger) {}

  reserve(order: Order): Promise<void> {
    return this.ledger.write(order);
  }
}

@Module({ providers: [Ledger, StockService], exports: [StockService] })
export class StockModule {}
