/*
 * http.h
 *	  Posts requests, several at once, without ever blocking for long.
 */
#ifndef BGV_HTTP_H
#define BGV_HTTP_H

#include "report/endpoints.h"

typedef struct BgvHttpResult
{
	int slot;
	long status;				   /* 0 if no whole answer came */
	int64 retry_after;			   /* seconds, or 0 */
	char error[BGV_SENTENCE_SIZE]; /* empty on success; never has the URL */
} BgvHttpResult;

extern void bgv_http_init(void);
extern void bgv_http_post(int slot, const BgvEndpoint *endpoint,
						  const char *event_id, const char *body);
extern void bgv_http_cancel(int slot);
extern bool bgv_http_is_busy(int slot);
extern bool bgv_http_next_result(BgvHttpResult *result);
extern void bgv_http_wait(double milliseconds);

#endif
