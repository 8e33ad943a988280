import { Controller, Get, ServiceUnavailableException } from '@nestjs/common';

@Controller('health')
export class HealthController {
  isReady = (): boolean => false;

  @Get()
  check(): string {
    if (!this.isReady()) throw new ServiceUnavailableException('not in the consumer group');
    return 'ok';
  }
}
