/** Both the shell and the room begin with this. The browser passes the page's colour scheme down. */

const theme = {
  dark: false,
  isFromPage: false,
  changed: () => {},
  wear({ dark, variables }: FrameTheme): void {
    const { style, dataset } = document.documentElement;
    theme.isFromPage ||= Object.keys(variables).length > 0;
    Object.entries(variables).forEach(([name, value]) => style.setProperty(name, value));
    style.colorScheme = dataset.theme = dark ? 'dark' : 'light';
    document.body?.setAttribute('data-jp-theme-light', String(!dark));
    if (dark !== theme.dark) {
      theme.dark = dark;
      theme.changed();
    }
  }
};
{
  const scheme = matchMedia('(prefers-color-scheme: dark)');
  // A frame that was out of view hears of a scheme late, and that must not undo what the page has said.
  const follow = () => theme.isFromPage || theme.wear({ dark: scheme.matches, variables: {} });
  scheme.addEventListener('change', follow);
  addEventListener('DOMContentLoaded', () => theme.wear({ dark: theme.dark, variables: {} }));
  follow();
}
