/*
 * conninfo.h
 *	  Connection strings that may be shown and logged.
 */
#ifndef BGV_CONNINFO_H
#define BGV_CONNINFO_H

extern const char *bgv_conninfo_fault(const char *conninfo);

#endif
