#pragma once

// Lets a handler's thread end while another native module has work on libuv's pool. Node waits for that work, and then
// reports it as done to a thread that can run no JavaScript. Modules abort the process on that. Work that is reported
// as cancelled they only free, so that is what a guarded thread tells them.

#include <napi.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

#include <cstddef>
#include <mutex>

namespace thread_guard {

// As in src/protocol/fate.ts.
enum Fate : int32_t { kLiving = 0, kEnding = 1, kAborted = 2 };

// libuv has no call for this, so its list of finished work is read in place. Every 1.x has the same layout.
static_assert(UV_VERSION_MAJOR == 1);
struct Link {
  Link* next;
  Link* prev;
};

// How libuv completes the work of uv_queue_work(), which file and DNS requests are not.
inline decltype(uv__work::done) complete_work;
// Null once the thread's environment is gone.
inline thread_local napi_env thread_env;
// The thread's fate. A signal handler may not touch a thread_local, which can allocate.
inline pthread_key_t fate_key;
inline struct sigaction earlier_action;

inline int32_t* ThreadFate() { return static_cast<int32_t*>(pthread_getspecific(fate_key)); }

inline bool CanRunJavaScript() {
  napi_value value;
  bool same;
  return thread_env && napi_get_undefined(thread_env, &value) == napi_ok &&
         napi_strict_equals(thread_env, value, value, &same) == napi_ok;
}

// Stands in for libuv's own. It asks before each piece of work, because the callback of one can end the thread.
inline void OnWorkFinished(uv_async_t* async) {
  uv_loop_t* loop = async->loop;
  auto* head = reinterpret_cast<Link*>(&loop->wq);
  uv_mutex_lock(&loop->wq_mutex);
  Link* link = head->next;
  head->next = head->prev = head;
  uv_mutex_unlock(&loop->wq_mutex);
  while (link != head) {
    auto* work = reinterpret_cast<uv__work*>(reinterpret_cast<char*>(link) - offsetof(uv__work, wq));
    Link* next = link->next;
    // To uv_cancel(), work that is in no list has finished.
    link->next = link->prev = link;
    link = next;
    // The pool clears the function of work that it has run.
    bool cancelled = work->work != nullptr;
    if (work->done == complete_work && !CanRunJavaScript()) {
      __atomic_store_n(ThreadFate(), kEnding, __ATOMIC_SEQ_CST);
      cancelled = true;
    }
    work->done(work, cancelled ? UV_ECANCELED : 0);
  }
}

// Some modules abort all the same. Nothing is corrupt then, so the thread is held here while the worker stops in order.
inline void OnAbort(int signal) {
  int32_t* fate = ThreadFate();
  if (fate && __atomic_load_n(fate, __ATOMIC_SEQ_CST) == kEnding) {
    __atomic_store_n(fate, kAborted, __ATOMIC_SEQ_CST);
    for (;;) pause();
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

inline void SetUp(Napi::Env env) {
  uv_loop_t loop;
  if (int code = uv_loop_init(&loop)) throw Napi::Error::New(env, uv_strerror(code));
  uv_work_t sample;
  uv_queue_work(&loop, &sample, [](uv_work_t*) {}, nullptr);
  complete_work = sample.work_req.done;
  uv_cancel(reinterpret_cast<uv_req_t*>(&sample));
  uv_run(&loop, UV_RUN_DEFAULT);
  uv_loop_close(&loop);

  if (pthread_key_create(&fate_key, nullptr)) throw Napi::Error::New(env, "no thread-specific key is left");
  struct sigaction action = {};
  action.sa_handler = OnAbort;
  sigaction(SIGABRT, &action, &earlier_action);
}

// guardThread(fate): once in each handler thread. The main thread keeps the shared array alive until this one is gone.
inline void GuardThread(const Napi::CallbackInfo& info) {
  Napi::Env env = info.Env();
  static std::once_flag once;
  std::call_once(once, SetUp, env);
  void* fate;
  uv_loop_t* loop;
  NAPI_THROW_IF_FAILED_VOID(env, napi_get_typedarray_info(env, info[0], nullptr, nullptr, &fate, nullptr, nullptr));
  NAPI_THROW_IF_FAILED_VOID(env, napi_get_uv_event_loop(env, &loop));
  pthread_setspecific(fate_key, fate);
  thread_env = env;
  env.AddCleanupHook([] { thread_env = nullptr; });
  loop->wq_async.async_cb = OnWorkFinished;
}

}  // namespace thread_guard
