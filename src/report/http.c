/*
 * http.c
 *	  One request at a time for each endpoint, through libcurl.  Runs in the
 *	  reporter, the only process that initializes libcurl.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <signal.h>

#include "common/base64.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "pgstat.h"
#include "utils/resowner.h"

#include "report/http.h"
#include "text.h"
#include "wait.h"

#define TIMEOUT_MS 10000L
#define MAX_REPLY_BYTES ((size_t) 1024 * 1024)

/* libcurl cannot wait on the latch, so that is looked at this often. */
#define POLL_MS 50

typedef struct Transfer
{
	CURL *handle; /* NULL if the slot is free */
	struct curl_slist *headers;
	size_t reply_bytes;
} Transfer;

static CURLM *multi;
static Transfer transfers[BGV_MAX_ENDPOINTS];

static void
check_allocation(const void *result)
{
	if (result == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("could not allocate memory in libcurl"));
}

void
bgv_http_init(void)
{
	/* The server's HMAC needs one, and no transaction provides it here. */
	CurrentResourceOwner = ResourceOwnerCreate(NULL, "bgverify http");
	(void) curl_global_init(CURL_GLOBAL_DEFAULT);
	check_allocation(multi = curl_multi_init());
}

/* A reply may echo a secret, so it is only counted. */
static size_t
count_reply(const char *data, size_t size, size_t count, void *argument)
{
	Transfer *transfer = argument;

	transfer->reply_bytes += size * count;
	return transfer->reply_bytes > MAX_REPLY_BYTES ? 0 : size * count;
}

static void
add_header(Transfer *transfer, const char *header)
{
	check_allocation(transfer->headers =
						 curl_slist_append(transfer->headers, header));
}

/* As Standard Webhooks has it: HMAC-SHA256 of "id.timestamp.body". */
static char *
signature(const BgvEndpoint *endpoint, const char *content)
{
	pg_hmac_ctx *hmac = pg_hmac_create(PG_SHA256);
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	int room = pg_b64_enc_len(sizeof(digest));
	char *encoded = palloc0(room + 1);

	if (pg_hmac_init(hmac, (uint8 *) endpoint->signing_key,
					 endpoint->signing_key_length) < 0 ||
		pg_hmac_update(hmac, (const uint8 *) content, strlen(content)) < 0 ||
		pg_hmac_final(hmac, digest, sizeof(digest)) < 0 ||
		pg_b64_encode((void *) digest, sizeof(digest), encoded, room) < 0)
		elog(ERROR, "could not sign a webhook");
	pg_hmac_free(hmac);
	return encoded;
}

static void
add_headers(Transfer *transfer, const BgvEndpoint *endpoint,
			const char *event_id, const char *body)
{
	long now = (long) time(NULL);

	add_header(transfer, "Content-Type: application/json");
	add_header(transfer, "Expect:");
	add_header(transfer, psprintf("webhook-id: %s", event_id));
	add_header(transfer, psprintf("webhook-timestamp: %ld", now));
	if (endpoint->signing_key != NULL)
		add_header(transfer,
				   psprintf("webhook-signature: v1,%s",
							signature(endpoint, psprintf("%s.%ld.%s", event_id,
														 now, body))));
	if (endpoint->header != NULL)
		add_header(transfer, endpoint->header);
}

/*
 * libcurl's defaults verify TLS and follow no redirect, which would turn the
 * POST into a GET.  The scheme was checked when the file was read.
 */
void
bgv_http_post(int slot, const BgvEndpoint *endpoint, const char *event_id,
			  const char *body)
{
	Transfer *transfer = &transfers[slot];
	CURL *handle = curl_easy_init();

	check_allocation(handle);
	*transfer = (Transfer){.handle = handle};
	add_headers(transfer, endpoint, event_id, body);
	curl_easy_setopt(handle, CURLOPT_URL, endpoint->url);
	curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, body);
	curl_easy_setopt(handle, CURLOPT_HTTPHEADER, transfer->headers);
	curl_easy_setopt(handle, CURLOPT_USERAGENT, "bgverify/" BGV_VERSION);
	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, TIMEOUT_MS);
	curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, 1L);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, count_reply);
	curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, count_reply);
	curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);

	/* The server's environment has no say in where secrets go. */
	curl_easy_setopt(handle, CURLOPT_PROXY,
					 endpoint->proxy ? endpoint->proxy : "");
	curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
	if (endpoint->ca_file != NULL)
	{
		curl_easy_setopt(handle, CURLOPT_CAINFO, endpoint->ca_file);
		curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* A name lookup that hangs is abandoned at the timeout, not waited for. */
	curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl_multi_add_handle(multi, handle);
}

void
bgv_http_cancel(int slot)
{
	Transfer *transfer = &transfers[slot];

	if (transfer->handle == NULL)
		return;
	curl_multi_remove_handle(multi, transfer->handle);
	curl_easy_cleanup(transfer->handle);
	curl_slist_free_all(transfer->headers);
	*transfer = (Transfer){0};
}

bool
bgv_http_is_busy(int slot)
{
	return transfers[slot].handle != NULL;
}

/* Threads that libcurl starts for name lookups must not get our signals. */
static void
make_progress(void)
{
	sigset_t all;
	sigset_t usual;
	int running;

	sigfillset(&all);
	sigdelset(&all, SIGQUIT);
	sigprocmask(SIG_BLOCK, &all, &usual);
	curl_multi_perform(multi, &running);
	sigprocmask(SIG_SETMASK, &usual, NULL);
}

/* Takes the result of a finished request, and frees its slot. */
bool
bgv_http_next_result(BgvHttpResult *result)
{
	CURLMsg *message;
	curl_off_t retry_after = 0;
	int queued;

	make_progress();
	message = curl_multi_info_read(multi, &queued);
	if (message == NULL)
		return false;
	*result = (BgvHttpResult){0};
	while (transfers[result->slot].handle != message->easy_handle)
		result->slot++;
	curl_easy_getinfo(message->easy_handle, CURLINFO_RETRY_AFTER, &retry_after);
	result->retry_after = retry_after;
	if (message->data.result == CURLE_OK)
		curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE,
						  &result->status);

	/* libcurl's fuller message would name the host. */
	if (transfers[result->slot].reply_bytes > MAX_REPLY_BYTES)
		BGV_COPY_TEXT(result->error, "the reply is longer than 1 MB");
	else if (message->data.result != CURLE_OK)
		BGV_COPY_TEXT(result->error, curl_easy_strerror(message->data.result));
	else if (result->status / 100 != 2)
		BGV_PRINT_TEXT(
			result->error, "HTTP status %ld%s", result->status,
			result->status / 100 == 3 ? "; redirects are not followed" : "");
	bgv_http_cancel(result->slot);
	return true;
}

/* Sleeps until the time is up, the latch is set or a request needs work. */
void
bgv_http_wait(double milliseconds)
{
	for (int slot = 0; slot < BGV_MAX_ENDPOINTS; slot++)
	{
		if (!bgv_http_is_busy(slot))
			continue;
		pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_HTTP));
		curl_multi_poll(multi, NULL, 0,
						(int) Max(Min(milliseconds, POLL_MS), 1), NULL);
		pgstat_report_wait_end();
		milliseconds = 0;
		break;
	}
	bgv_wait(BGV_WAIT_IDLE, milliseconds);
}
