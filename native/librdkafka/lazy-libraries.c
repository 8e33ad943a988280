// Stands in for the functions that librdkafka calls in the two libraries. But for the two that initialise, they run
// only in a client that logs in that way, and src/kafka/login.ts makes none unless its library has loaded.
#include "lazy-libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>

#include "config.h"

#define REAL(library, name) ((__typeof__(name)*)dlsym(library, #name))

#if WITH_CURL
#define CURL_DISABLE_TYPECHECK
// Its parameters differ in const between versions.
#define curl_url_get declared_curl_url_get
#include <curl/curl.h>
#undef curl_url_get
// Macros of the same names count these functions' arguments.
#undef curl_easy_setopt
#undef curl_easy_getinfo

static void* curl;

static void OpenCurl(void) {
#ifdef __APPLE__
  void* library = dlopen("libcurl.4.dylib", RTLD_NOW);
#else
  void* library = dlopen("libcurl.so.4", RTLD_NOW);
#endif
  // Before 7.62 it has no URL functions.
  if (library && dlsym(library, "curl_url") && !REAL(library, curl_global_init)(CURL_GLOBAL_DEFAULT)) curl = library;
}

enum LibraryState LoadCurl(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, OpenCurl);
  return curl ? kLibraryLoaded : kLibraryMissing;
}

CURLcode curl_global_init(long flags) { return CURLE_OK; }
CURL* curl_easy_init(void) { return REAL(curl, curl_easy_init)(); }
void curl_easy_cleanup(CURL* handle) { REAL(curl, curl_easy_cleanup)(handle); }
CURLcode curl_easy_perform(CURL* handle) { return REAL(curl, curl_easy_perform)(handle); }
char* curl_easy_escape(CURL* handle, const char* text, int length) {
  return REAL(curl, curl_easy_escape)(handle, text, length);
}
struct curl_slist* curl_slist_append(struct curl_slist* list, const char* text) {
  return REAL(curl, curl_slist_append)(list, text);
}
void curl_slist_free_all(struct curl_slist* list) { REAL(curl, curl_slist_free_all)(list); }
void curl_free(void* memory) { REAL(curl, curl_free)(memory); }
CURLU* curl_url(void) { return REAL(curl, curl_url)(); }
void curl_url_cleanup(CURLU* url) { REAL(curl, curl_url_cleanup)(url); }
CURLUcode curl_url_set(CURLU* url, CURLUPart part, const char* text, unsigned flags) {
  return REAL(curl, curl_url_set)(url, part, text, flags);
}
CURLUcode curl_url_get(CURLU* url, CURLUPart part, char** text, unsigned flags) {
  return REAL(curl, curl_url_get)(url, part, text, flags);
}

// Both take one more argument, which is a long or a pointer.
#define FORWARD_LAST(name, handle, which) \
  va_list rest;                           \
  va_start(rest, which);                  \
  void* last = va_arg(rest, void*);       \
  va_end(rest);                           \
  return REAL(curl, name)(handle, which, last)

CURLcode curl_easy_setopt(CURL* handle, CURLoption option, ...) { FORWARD_LAST(curl_easy_setopt, handle, option); }
CURLcode curl_easy_getinfo(CURL* handle, CURLINFO info, ...) { FORWARD_LAST(curl_easy_getinfo, handle, info); }
#else
enum LibraryState LoadCurl(void) { return kLibraryNotBuiltFor; }
#endif

#if WITH_SASL_CYRUS
#include <sasl/sasl.h>

static void* sasl;

static void OpenSasl(void) {
  // macOS, Debian and its kin, and the others.
  static const char* const kNames[] = {"libsasl2.2.dylib", "libsasl2.so.2", "libsasl2.so.3"};
  void* library = NULL;
  for (size_t i = 0; !library && i < sizeof kNames / sizeof *kNames; i++) library = dlopen(kNames[i], RTLD_NOW);
  if (library && REAL(library, sasl_client_init)(NULL) == SASL_OK) sasl = library;
}

enum LibraryState LoadSasl(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, OpenSasl);
  return sasl ? kLibraryLoaded : kLibraryMissing;
}

int sasl_client_init(const sasl_callback_t* callbacks) { return SASL_OK; }
int sasl_client_new(const char* service, const char* host, const char* local, const char* remote,
                    const sasl_callback_t* callbacks, unsigned flags, sasl_conn_t** connection) {
  return REAL(sasl, sasl_client_new)(service, host, local, remote, callbacks, flags, connection);
}
int sasl_client_start(sasl_conn_t* connection, const char* mechanisms, sasl_interact_t** prompts, const char** out,
                      unsigned* out_bytes, const char** mechanism) {
  return REAL(sasl, sasl_client_start)(connection, mechanisms, prompts, out, out_bytes, mechanism);
}
int sasl_client_step(sasl_conn_t* connection, const char* in, unsigned in_bytes, sasl_interact_t** prompts,
                     const char** out, unsigned* out_bytes) {
  return REAL(sasl, sasl_client_step)(connection, in, in_bytes, prompts, out, out_bytes);
}
int sasl_listmech(sasl_conn_t* connection, const char* user, const char* prefix, const char* separator,
                  const char* suffix, const char** list, unsigned* bytes, int* count) {
  return REAL(sasl, sasl_listmech)(connection, user, prefix, separator, suffix, list, bytes, count);
}
int sasl_getprop(sasl_conn_t* connection, int property, const void** value) {
  return REAL(sasl, sasl_getprop)(connection, property, value);
}
void sasl_dispose(sasl_conn_t** connection) { REAL(sasl, sasl_dispose)(connection); }
const char* sasl_errdetail(sasl_conn_t* connection) { return REAL(sasl, sasl_errdetail)(connection); }
const char* sasl_errstring(int code, const char* languages, const char** language) {
  return REAL(sasl, sasl_errstring)(code, languages, language);
}
#else
enum LibraryState LoadSasl(void) { return kLibraryNotBuiltFor; }
#endif
