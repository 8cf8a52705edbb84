/*
 * format.h
 *	  The body of a request, in each service's format.
 */
#ifndef BGV_FORMAT_H
#define BGV_FORMAT_H

#include "report/endpoints.h"

/* Alertmanager resolves an alert that is not sent again. */
#define BGV_REFRESH_SECONDS 30

extern char *bgv_event_id(const BgvEvent *event);
extern char *bgv_format_event(const BgvEvent *event,
							  const BgvEndpoint *endpoint);

#endif
