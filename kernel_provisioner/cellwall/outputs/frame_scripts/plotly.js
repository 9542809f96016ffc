"use strict";
{
    const OPTIONS = [
        'staticPlot',
        'scrollZoom',
        'doubleClick',
        'displayModeBar',
        'editable',
        'edits',
        'showTips'
    ];
    const LAYERS = ['coastlines', 'land', 'ocean', 'lakes', 'rivers', 'countries', 'subunits'];
    const withoutOutlines = (traces) => {
        const objects = Object.fromEntries(LAYERS.map(name => [name, { type: 'GeometryCollection', geometries: [] }]));
        const topojson = new Proxy({}, { get: () => ({ type: 'Topology', arcs: [], objects }) });
        Object.assign(self, { PlotlyGeoAssets: { topojson } });
        for (const { type, locations, geojson } of traces) {
            if (/^(scatter|choropleth|density)map/.test(String(type))) {
                room.note('map tiles come from the network, so this map is not drawn. Use px.choropleth or px.scatter_geo.');
            }
            else if ((type === 'choropleth' || type === 'scattergeo') &&
                locations &&
                typeof geojson !== 'object') {
                room.note('plotly fetches the outlines of countries and states from the network, so these places are missing. Pass your own outlines as geojson=, a dict and not a URL, and they are drawn.');
            }
            else if (type === 'scattergeo') {
                room.note('plotly fetches coastlines from the network, so they are missing.');
            }
        }
        return traces.filter(({ type }) => !/^(scatter|choropleth|density)map/.test(String(type)));
    };
    const themed = (layout = {}) => {
        const usual = layout.template?.layout;
        if (!theme.dark || usual?.plot_bgcolor !== '#E5ECF6' || layout.paper_bgcolor || layout.plot_bgcolor) {
            return layout.template;
        }
        const DARK = {
            '#E5ECF6': '#252a33',
            white: '#444b57',
            '#2a3f5f': '#e0e0e0',
            '#EBF0F8': '#252a33',
            '#C8D4E3': '#444b57'
        };
        const dark = JSON.parse(JSON.stringify(layout.template), (_, value) => typeof value === 'string' && Object.hasOwn(DARK, value) ? DARK[value] : value);
        return { ...dark, layout: { ...dark.layout, paper_bgcolor: 'rgba(0,0,0,0)' } };
    };
    room.hear = async (message) => {
        if (message.type !== 'draw') {
            return;
        }
        const { data = [], layout = {}, config = {}, frames } = message.content;
        const node = Object.assign(room.add('div'), { id: 'chart' });
        node.style.height = `${Number(layout.height) || 450}px`;
        const traces = withoutOutlines(data);
        if (layout.images?.some(({ source }) => !String(source).startsWith('data:image/'))) {
            room.note('an image from a URL was not loaded. Embed it in the figure instead.');
        }
        room.load(message.library);
        theme.changed = () => void Plotly.relayout(node, { template: themed(layout) ?? {} });
        await Plotly.newPlot(node, {
            data: traces,
            frames,
            layout: { ...layout, template: themed(layout) },
            config: {
                ...Object.fromEntries(Object.entries(config).filter(([name]) => OPTIONS.includes(name))),
                responsive: true,
                displaylogo: false,
                showSendToCloud: false
            }
        });
        const size = { width: Math.min(node.clientWidth, 900) || 700, height: node.clientHeight || 450 };
        const url = await Plotly.toImage({ data: traces, layout }, size).catch(() => '');
        room.tell({ type: 'picture', use: 'still', url });
    };
}
