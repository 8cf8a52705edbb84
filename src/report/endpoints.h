/*
 * endpoints.h
 *	  The webhook file.  Its contents stay in the reporter's private memory.
 */
#ifndef BGV_ENDPOINTS_H
#define BGV_ENDPOINTS_H

#include "state/outbox.h"

typedef struct BgvEndpoint
{
	char *name;
	int line;			/* where it is first named */
	uint32 fingerprint; /* changes with any of its values */
	char *url;
	BgvFormat format;
	BgvSeverity min_severity;
	bool wants_passes;
	char *signing_key;
	int signing_key_length;
	char *routing_key;
	char *header;
	char *ca_file;
	char *proxy;
} BgvEndpoint;

typedef struct BgvEndpoints
{
	int count;
	BgvEndpoint items[BGV_MAX_ENDPOINTS];
} BgvEndpoints;

extern const char *bgv_endpoints_read(const char *path,
									  BgvEndpoints *endpoints);

#endif
