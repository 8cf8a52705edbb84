/*
 * endpoints.c
 *	  Reads the webhook file.  Runs in the reporter.
 *
 * Any text in the file may be a secret in the wrong place, so a message names
 * the line and the cause, and quotes nothing.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base64.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/guc.h"

#include "io/ownfile.h"
#include "report/endpoints.h"

#define MAX_FILE_BYTES ((size_t) 256 * 1024)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SECRET_PREFIX "whsec_"

/* The parser's own messages quote the file.  No setting logs this level. */
#define SILENT (DEBUG5 - 1)

/* The rule that the server has for its TLS key. */
static const char *
permission_fault(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return psprintf("could not open it (%m)");
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	if (status.st_uid != geteuid() && status.st_uid != 0)
		return "it must be owned by the database user or by root";
	if (status.st_mode &
		(S_IRWXO | (status.st_uid == geteuid() ? S_IRWXG : S_IWGRP | S_IXGRP)))
		return "it has group or world access; its permissions must be 0600 or less, or 0640 or less if root owns it";
	return NULL;
}

static int
find_name(const char *value, const char *const *names, int count)
{
	while (--count >= 0 && pg_strcasecmp(value, names[count]) != 0)
		;
	return count;
}

static const char *
set_url(BgvEndpoint *endpoint, char *value)
{
	CURLU *url = curl_url();
	bool valid = curl_url_set(url, CURLUPART_URL, value, 0) == CURLUE_OK &&
				 (pg_strncasecmp(value, "http://", strlen("http://")) == 0 ||
				  pg_strncasecmp(value, "https://", strlen("https://")) == 0);

	curl_url_cleanup(url);
	endpoint->url = value;
	return valid
			   ? NULL
			   : "url must be a valid address that starts with http:// or https://";
}

static const char *
set_secret(BgvEndpoint *endpoint, const char *value)
{
	int length;

	if (strncmp(value, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
		value += strlen(SECRET_PREFIX);
	length = (int) strlen(value);
	endpoint->signing_key = palloc(length + 1);
	endpoint->signing_key_length =
		pg_b64_decode(value, length, (void *) endpoint->signing_key, length);
	return endpoint->signing_key_length > 0 ? NULL
											: "secret must be " SECRET_PREFIX
											  " followed by base64";
}

static const char *
set_header(BgvEndpoint *endpoint, char *value)
{
	size_t name_length = strcspn(value, ": \t");

	endpoint->header = value;
	return name_length > 0 && value[name_length] == ':'
			   ? NULL
			   : "header must have the form 'Name: value'";
}

static const char *
set_option(BgvEndpoint *endpoint, const char *key, char *value)
{
	int choice;

	for (const char *c = value; *c; c++)
	{
		if ((unsigned char) *c < ' ')
			return "the value has a control character";
	}
	if (strcmp(key, "url") == 0)
		return set_url(endpoint, value);
	if (strcmp(key, "secret") == 0)
		return set_secret(endpoint, value);
	if (strcmp(key, "header") == 0)
		return set_header(endpoint, value);
	if (strcmp(key, "format") == 0)
	{
		choice = find_name(value, bgv_format_names, BGV_FORMATS);
		endpoint->format = Max(choice, 0);
		return choice >= 0
				   ? NULL
				   : "format must be json, slack, pagerduty or alertmanager";
	}
	if (strcmp(key, "min_severity") == 0)
	{
		choice = find_name(value, bgv_severity_names, BGV_SEVERITIES);
		endpoint->min_severity = Max(choice, 0);
		return choice >= 0 ? NULL
						   : "min_severity must be error, warning or info";
	}
	if (strcmp(key, "pass_finished") == 0)
		return parse_bool(value, &endpoint->wants_passes)
				   ? NULL
				   : "pass_finished must be on or off";
	if (strcmp(key, "routing_key") == 0)
		endpoint->routing_key = value;
	else if (strcmp(key, "ca_file") == 0)
		endpoint->ca_file = value;
	else if (strcmp(key, "proxy") == 0)
		endpoint->proxy = value;
	else
		return "unknown key; the keys are url, format, min_severity, secret, header, routing_key, ca_file, proxy and pass_finished";
	return NULL;
}

static const char *
apply_line(BgvEndpoints *endpoints, const ConfigVariable *line)
{
	char *name = asc_tolower(line->name, strlen(line->name));
	char *dot = strchr(name, '.');
	BgvEndpoint *endpoint = endpoints->items;

	if (dot == NULL)
		return "the key lacks its endpoint's name, as in ops.url";
	*dot = '\0';
	if (strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") < strlen(name) ||
		strlen(name) >= NAMEDATALEN)
		return "an endpoint's name must be at most 63 ASCII letters, digits and underscores";
	while (endpoint < endpoints->items + endpoints->count &&
		   strcmp(endpoint->name, name) != 0)
		endpoint++;
	if (endpoint == endpoints->items + BGV_MAX_ENDPOINTS)
		return "there are more than " CppAsString2(
			BGV_MAX_ENDPOINTS) " endpoints";
	if (endpoint == endpoints->items + endpoints->count)
		endpoints->items[endpoints->count++] =
			(BgvEndpoint){.name = name,
						  .line = line->sourceline,
						  .min_severity = BGV_WARNING};
	endpoint->fingerprint = hash_combine(
		endpoint->fingerprint,
		hash_bytes((unsigned char *) line->value, (int) strlen(line->value)));
	return set_option(endpoint, dot + 1, line->value);
}

static const char *
endpoint_fault(const BgvEndpoint *endpoint)
{
	if (endpoint->url == NULL)
		return "the endpoint has no url";
	if (endpoint->format == BGV_FORMAT_PAGERDUTY &&
		endpoint->routing_key == NULL)
		return "a pagerduty endpoint needs a routing_key";
	if (endpoint->format != BGV_FORMAT_PAGERDUTY &&
		endpoint->routing_key != NULL)
		return "routing_key needs format = 'pagerduty'";
	if (endpoint->wants_passes && endpoint->format != BGV_FORMAT_JSON &&
		endpoint->format != BGV_FORMAT_SLACK)
		return "pass_finished needs the json or slack format";
	return NULL;
}

/*
 * The first line with an include directive, or 0.  The parser would log the
 * other file's name, and that file would escape the check of permissions.
 */
static int
include_line(const char *text)
{
	for (int line = 1; *text != '\0'; line++)
	{
		text += strspn(text, " \t\r");
		if (pg_strncasecmp(text, "include", strlen("include")) == 0 &&
			text[strcspn(text, ".=' \t\r\n")] != '.')
			return line;
		text = strchr(text, '\n') + 1;
	}
	return 0;
}

static const char *
parse(const char *path, char *text, BgvEndpoints *endpoints)
{
	ConfigVariable *lines = NULL;
	ConfigVariable *tail = NULL;
	int include = include_line(text);
	FILE *stream;
	const char *fault;

	if (include > 0)
		return psprintf("line %d: include is not supported", include);
	stream = fmemopen(text, strlen(text), "r");
	if (stream == NULL)
		return psprintf("could not read it (%m)");
	(void) ParseConfigFp(stream, path, 0, SILENT, &lines, &tail);
	fclose(stream);
	for (const ConfigVariable *line = lines; line != NULL; line = line->next)
	{
		fault =
			line->errmsg != NULL
				? "syntax error; write name.key = 'value', with straight single quotes"
				: apply_line(endpoints, line);
		if (fault != NULL)
			return psprintf("line %d: %s", line->sourceline, fault);
	}
	for (int i = 0; i < endpoints->count; i++)
	{
		fault = endpoint_fault(&endpoints->items[i]);
		if (fault != NULL)
			return psprintf("line %d: %s", endpoints->items[i].line, fault);
	}
	return NULL;
}

/* Returns NULL, or why the file is refused.  An empty path lists nothing. */
const char *
bgv_endpoints_read(const char *path, BgvEndpoints *endpoints)
{
	const char *fault = path[0] ? permission_fault(path) : NULL;
	StringInfoData text;
	int error;

	endpoints->count = 0;
	if (path[0] == '\0' || fault != NULL)
		return fault;
	error = bgv_read_file(path, MAX_FILE_BYTES, &text);
	if (error == EACCES)
		return "the server may not read it; make the server's user its owner, or give it that user's group and mode 0640";
	if (error != 0)
		return error == EFBIG
				   ? "it is larger than 256 kB"
				   : psprintf("could not read it (%s)", strerror(error));
	if (strlen(text.data) != (size_t) text.len)
		return "it has zero bytes, as UTF-16 does; save it as UTF-8";

	/* A comment would otherwise run on past a line that ends in CR alone. */
	for (char *c = text.data; *c; c++)
	{
		if (c[0] == '\r' && c[1] != '\n' && c[1] != '\r')
			*c = '\n';
	}

	/* Without a final newline the parser would count one line too few. */
	appendStringInfoChar(&text, '\n');
	return parse(path,
				 text.data + (strncmp(text.data, BYTE_ORDER_MARK,
									  strlen(BYTE_ORDER_MARK)) == 0
								  ? strlen(BYTE_ORDER_MARK)
								  : 0),
				 endpoints);
}
