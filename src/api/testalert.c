/*
 * testalert.c
 *	  test_alert().  Runs in sessions.
 */
#include "postgres.h"

#include "api/call.h"
#include "state/outbox.h"
#include "wait.h"

PG_FUNCTION_INFO_V1(bgv_call_test_alert);

/* A request that is under way, and then the test, may both time out. */
#define TEST_PATIENCE_MS 25000

/* Copies the endpoints.  Returns true if all have answered this request. */
static bool
collect_answers(int64 request, BgvEndpointState *endpoints)
{
	bool all = bgv_outbox_tests().started >= request;

	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		endpoints[i] = bgv_outbox_endpoint(i);
		all &= endpoints[i].name[0] == '\0' || endpoints[i].tested >= request;
	}
	return all;
}

/* The reporter posts, as only it holds the secrets. */
Datum
bgv_call_test_alert(PG_FUNCTION_ARGS)
{
	BgvEndpointState endpoints[BGV_MAX_ENDPOINTS];
	double started = bgv_clock_ms();
	BgvStatus status;
	int64 request;
	int count = 0;

	bgv_call_begin_set(fcinfo);
	request = bgv_outbox_request_test();
	while (!collect_answers(request, endpoints) &&
		   bgv_clock_ms() - started < TEST_PATIENCE_MS)
		bgv_wait_since(BGV_WAIT_WORKER, started);
	for (const BgvEndpointState *endpoint = endpoints;
		 endpoint < endpoints + BGV_MAX_ENDPOINTS; endpoint++)
	{
		const char *error = endpoint->tested >= request
								? endpoint->test_error
								: "the bgverify reporter did not answer";
		BgvRow row = {0};

		if (endpoint->name[0] == '\0')
			continue;
		bgv_row_text(&row, "name", endpoint->name);
		bgv_row_boolean(&row, "ok", error[0] == '\0');
		bgv_row_text(&row, "detail", error[0] ? error : "delivered");
		bgv_call_add_row(fcinfo, &row);
		count++;
	}
	bgv_status_read(&status);
	if (status.notices[BGV_NOTICE_WEBHOOK_ERROR][0])
		ereport(WARNING, errcode(ERRCODE_CONFIG_FILE_ERROR),
				errmsg("the webhook file was refused: %s",
					   status.notices[BGV_NOTICE_WEBHOOK_ERROR]));
	else if (count == 0)
		ereport(
			WARNING, errmsg("there are no endpoints to test"),
			errhint("List them in the file that bgverify.webhook_file names."));
	return (Datum) 0;
}
