/**
 * Nest tells a transport neither what a handler threw, nor when providers open and close. So three of its methods are
 * wrapped. For any other transport they do what they did.
 */
import type { ArgumentsHost } from '@nestjs/common';
import { NestApplication, NestApplicationContext } from '@nestjs/core';
import { NestMicroservice } from '@nestjs/microservices';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { defer } from 'rxjs';
import { KeylaneContext } from './context.js';
import { throughFilters } from './failures.js';

/** What a server hears of its application. */
export interface Lifecycle {
  /** A hybrid application has begun to run onModuleInit and onApplicationBootstrap. */
  initializing(done: Promise<unknown>): unknown;
  /** It is awaited before the first onModuleDestroy. */
  closing(): Promise<void>;
}

interface Filters {
  handle: (this: Filters, exception: unknown, host: ArgumentsHost, ...rest: unknown[]) => unknown;
}

/** A hybrid application has microservices, and a microservice has a server. */
interface Application {
  serverInstance?: object;
  getMicroservices?: () => Application[];
  init: (this: Application, ...rest: unknown[]) => Promise<unknown>;
  callDestroyHook: (this: Application, ...rest: unknown[]) => Promise<void>;
}

const lifecycles = new WeakMap<object, Lifecycle>();
let wrapped = false;

export function hookIntoNest(server: object, lifecycle: Lifecycle): void {
  if (!wrapped) wrap();
  wrapped = true;
  lifecycles.set(server, lifecycle);
}

function lifecyclesOf(application: Application): Lifecycle[] {
  return [application, ...(application.getMicroservices?.() ?? [])].flatMap(
    ({ serverInstance }) => (serverInstance && lifecycles.get(serverInstance)) ?? [],
  );
}

function wrap(): void {
  const filters = RpcExceptionsHandler.prototype as unknown as Filters;
  const hybrid = NestApplication.prototype as unknown as Application;
  const context = NestApplicationContext.prototype as unknown as Application;
  const { handle } = filters;
  const { init } = hybrid;
  const { callDestroyHook } = context;
  // unwrap() came with Nest 11. The peer range is open, or npm would refuse Keylane to a service on an older Nest.
  if (!('unwrap' in NestMicroservice.prototype) || [handle, init, callDestroyHook].some((method) => !method))
    throw new Error('KeylaneServer does not work with this version of NestJS: install 11 or 12');

  filters.handle = function (exception, host, ...rest) {
    const runFilters = (): unknown => handle.call(this, exception, host, ...rest);
    if (!(host.getArgByIndex(1) instanceof KeylaneContext)) return runFilters();
    return defer(() => throughFilters(exception, runFilters));
  };

  hybrid.init = function (...rest) {
    const done = init.apply(this, rest);
    for (const lifecycle of lifecyclesOf(this)) lifecycle.initializing(done);
    return done;
  };

  context.callDestroyHook = async function (...rest) {
    await Promise.all(lifecyclesOf(this).map((lifecycle) => lifecycle.closing()));
    return callDestroyHook.apply(this, rest);
  };
}
