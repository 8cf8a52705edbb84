/*
 * process.h
 *	  What all of bgverify's background workers have in common.
 */
#ifndef BGV_PROCESS_H
#define BGV_PROCESS_H

#include "postmaster/bgworker.h"

/* Hears of an error that is about to end the process, before it is logged. */
typedef void (*BgvLastWords)(const ErrorData *error);

extern PGDLLEXPORT void bgv_sweeper_main(Datum argument);
extern PGDLLEXPORT void bgv_reader_main(Datum argument);
extern PGDLLEXPORT void bgv_visitor_main(Datum argument);
extern PGDLLEXPORT void bgv_reporter_main(Datum argument);
extern PGDLLEXPORT void bgv_healer_main(Datum argument);

extern void bgv_process_register(const char *role);
extern BackgroundWorkerHandle *
bgv_process_launch(const char *role, const void *orders, size_t size);
extern bool bgv_process_has_ended(BackgroundWorkerHandle *handle);
extern void bgv_process_begin(void);
extern void bgv_process_run(void (*work)(void), BgvLastWords last_words);
extern void bgv_process_connect(Oid database);

#endif
