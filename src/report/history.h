/*
 * history.h
 *	  The history tables.
 */
#ifndef BGV_HISTORY_H
#define BGV_HISTORY_H

typedef enum BgvInstallation
{
	BGV_NOT_INSTALLED,
	BGV_OTHER_VERSION,
	BGV_INSTALLED
} BgvInstallation;

extern BgvInstallation bgv_installation(const char **sql_version);
extern bool bgv_history_is_behind(void);
extern ErrorData *bgv_history_store(void);

#endif
