// libcurl (OIDC) and Cyrus SASL (Kerberos) are the system's, and are loaded only when a client needs them.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum LibraryState { kLibraryLoaded, kLibraryMissing, kLibraryNotBuiltFor };

enum LibraryState LoadCurl(void);
enum LibraryState LoadSasl(void);

#ifdef __cplusplus
}
#endif
